//! Parquet's hybrid of repeated and bit-packed runs, in which levels and dictionary codes are stored.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, Buffer};

use super::unpack::{GROUP, MAX_WIDTH, unpack};

pub(super) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// Numbers that are decoded as they are asked for.
pub(super) struct Hybrid {
    bytes: Buffer,
    width: usize,
    next_run: usize,
    run: Run,
    /// How many of the run's numbers have not been passed.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// The bit at which its next number starts.
    Packed(usize),
}

impl Hybrid {
    pub(super) fn new(bytes: Buffer, width: u8) -> Option<Self> {
        Some(Self {
            bytes,
            width: Some(usize::from(width)).filter(|&width| width <= MAX_WIDTH)?,
            next_run: 0,
            run: Run::Repeated(0),
            left: 0,
        })
    }

    /// Passes the next numbers that are of one run, `most` at most, and says how many they are.
    #[inline(always)]
    fn advance(&mut self, most: usize) -> Option<(Run, usize)> {
        while self.left == 0 {
            let mut rest = self.bytes.get(self.next_run..)?;
            let head = u32::try_from(varint(&mut rest)?).ok()? as usize;
            let (start, length) = (self.bytes.len() - rest.len(), head / 2);
            (self.run, self.left, self.next_run) = if head.is_multiple_of(2) {
                let value = rest.get(..self.width.div_ceil(8))?;
                let number = (value.iter().rev()).fold(0, |all, &byte| all << 8 | u32::from(byte));
                (Run::Repeated(number), length, start + value.len())
            } else if self.width == 0 {
                (Run::Repeated(0), length * GROUP, start)
            } else {
                let end = start + length * self.width;
                (Run::Packed(start * 8), length * GROUP, end)
            };
        }
        let (run, count) = (self.run, self.left.min(most));
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
            // Some writers leave out the padding of the last group.
            (*bit <= self.bytes.len() * 8).then_some(())?;
        }
        Some((run, count))
    }

    pub(super) fn skip(&mut self, mut count: usize) -> Option<()> {
        while count > 0 {
            count -= self.advance(count)?.1;
        }
        Some(())
    }

    /// The next `count` numbers, at the start of `out`.
    pub(super) fn read<'a>(
        &mut self,
        count: usize,
        out: &'a mut Vec<u32>,
    ) -> Option<&'a mut [u32]> {
        out.resize(out.len().max(count + GROUP), 0);
        let (width, mut done) = (self.width, 0);
        while done < count {
            // A run is whole groups, so this many are left of one that has been begun.
            let begun = self.left % GROUP;
            let most = match (self.run, begun) {
                (Run::Packed(_), 1..) => begun.min(count - done),
                _ => count - done,
            };
            let is_begun = begun > 0;
            let (run, taken) = self.advance(most)?;
            let groups = &mut out[done..].as_chunks_mut().0[..taken.div_ceil(GROUP)];
            match run {
                Run::Repeated(number) => groups.fill([number; GROUP]),
                Run::Packed(bit) if is_begun => {
                    let passed = GROUP - begun;
                    unpack(&self.bytes[(bit - passed * width) / 8..], width, groups);
                    groups[0].copy_within(passed.., 0);
                }
                Run::Packed(bit) => unpack(&self.bytes[bit / 8..], width, groups),
            }
            done += taken;
        }
        Some(&mut out[..count])
    }
}

/// Which of `count` levels are `greatest`, which is not 0. `None` if one is above it.
pub(super) fn bits(bytes: Buffer, greatest: u8, count: usize) -> Option<BooleanBuffer> {
    let mut levels = Hybrid::new(bytes, greatest.ilog2() as u8 + 1)?;
    let greatest = u32::from(greatest);
    if greatest > 1 {
        let mut all = vec![];
        let all = levels.read(count, &mut all)?;
        let is_valid = all.iter().all(|&level| level <= greatest);
        return is_valid.then(|| BooleanBuffer::collect_bool(count, |row| all[row] == greatest));
    }
    let mut bits = BooleanBufferBuilder::new(count);
    while bits.len() < count {
        match levels.advance(count - bits.len())? {
            (Run::Repeated(level @ ..2), taken) => bits.append_n(taken, level == 1),
            (Run::Repeated(_), _) => return None,
            (Run::Packed(bit), taken) => bits.append_packed_range(bit..bit + taken, &levels.bytes),
        }
    }
    Some(bits.finish())
}
