//! Fits a table to a terminal.

use std::io;

use unicode_width::UnicodeWidthChar;

/// Text is wrapped in a column no narrower than this.
const MIN_WIDTH: usize = 16;
const MAX_CHARACTERS_IN_A_LINE: usize = 2000;

#[derive(Clone, Copy)]
pub(crate) struct Screen {
    pub(super) width: usize,
    /// How many rows of a result are shown.
    pub(super) rows: usize,
}

impl Screen {
    /// `None` unless standard output is a terminal.
    pub(crate) fn of_output(rows: usize) -> Option<Self> {
        let (width, _) = terminal_size::terminal_size_of(io::stdout())?;
        Some(Self {
            width: width.0.into(),
            rows,
        })
    }

    /// Narrows the widest columns of text. `None` if the table would still be too wide.
    pub(super) fn fit(self, widths: &[usize], is_numeric: &[bool]) -> Option<Vec<usize>> {
        let room = self.width.checked_sub(3 * widths.len() + 1)?;
        let capped = |most: usize| {
            let cap = move |(&width, &is_numeric): (&usize, &bool)| {
                if is_numeric { width } else { width.min(most) }
            };
            widths.iter().zip(is_numeric).map(cap)
        };
        let most = (MIN_WIDTH..=room.max(MIN_WIDTH))
            .rev()
            .find(|&most| capped(most).sum::<usize>() <= room)?;
        Some(capped(most).collect())
    }
}

/// The lines of `cell`, broken to `width`. A line that would fill screens is cut.
pub(super) fn wrapped(cell: &str, width: usize) -> String {
    let mut text = String::new();
    for line in cell.lines() {
        let (mut characters, mut used) = (line.chars(), 0);
        let shown: Vec<char> = characters.by_ref().take(MAX_CHARACTERS_IN_A_LINE).collect();
        for character in shown.into_iter().chain(characters.next().map(|_| '…')) {
            let needed = character.width().unwrap_or(0);
            if used > 0 && used + needed > width {
                text.push('\n');
                used = 0;
            }
            text.push(character);
            used += needed;
        }
        text.push('\n');
    }
    text
}
