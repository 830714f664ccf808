//! Shows where in a statement an error is.

use unicode_width::UnicodeWidthStr;

/// Of a long line, this many characters on each side of the place.
const CONTEXT: usize = 36;

/// The line at `position`, and under it a mark.
pub(super) fn pointer(sql: &str, (line, column): (u64, u64)) -> Option<String> {
    let text = sql
        .lines()
        .nth(usize::try_from(line).ok()?.checked_sub(1)?)?;
    let characters: Vec<char> = text.replace(char::is_control, " ").chars().collect();
    let place = usize::try_from(column)
        .ok()?
        .checked_sub(1)?
        .min(characters.len());
    let (start, end) = (
        place.saturating_sub(CONTEXT),
        characters.len().min(place + CONTEXT),
    );
    let cut = |is_cut| if is_cut { "…" } else { "" };
    let before = format!(
        "  {}{}",
        cut(start > 0),
        String::from_iter(&characters[start..place])
    );
    let after = String::from_iter(&characters[place..end]) + cut(end < characters.len());
    Some(format!("{before}{after}\n{}^", " ".repeat(before.width())))
}
