//! Numbers of up to 32 bits that are packed end to end, the lowest bit first.

/// Numbers are packed in groups of this many, so a group has as many bytes as a number has bits.
pub(super) const GROUP: usize = 8;
pub(super) const MAX_WIDTH: usize = 32;
/// The bytes that unpacking a group may touch.
const WINDOW: usize = 40;

/// Fills `groups` with numbers of `width` bits. What `bytes` lacks is taken as zeros.
pub(super) fn unpack(bytes: &[u8], width: usize, groups: &mut [[u32; GROUP]]) {
    // Up to 25 bits lie within four bytes, wherever they start.
    #[cfg(target_arch = "x86_64")]
    if (1..=25).contains(&width) && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        let done = unsafe { unpack_avx2(bytes, width, groups) };
        return UNPACKERS[width](&bytes[done * width..], &mut groups[done..]);
    }
    UNPACKERS[width](bytes, groups);
}

type Unpacker = fn(&[u8], &mut [[u32; GROUP]]);

macro_rules! unpackers {
    ($($width:literal)*) => { [$(unpack_width::<$width>),*] };
}
const UNPACKERS: [Unpacker; MAX_WIDTH + 1] = unpackers!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
);

fn unpack_width<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; GROUP]]) {
    #[inline(always)]
    fn numbers<const WIDTH: usize>(window: &[u8; WINDOW], group: &mut [u32; GROUP]) {
        for (index, number) in group.iter_mut().enumerate() {
            let mut word = [0; 8];
            word.copy_from_slice(&window[index * WIDTH / 8..][..8]);
            *number = (u64::from_le_bytes(word) >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = bytes.get(index * WIDTH..).unwrap_or_default();
        numbers::<WIDTH>(&window(rest), group);
    }
}

/// The first bytes, with zeros after them if there are too few.
#[inline(always)]
pub(super) fn window<const BYTES: usize>(bytes: &[u8]) -> [u8; BYTES] {
    #[cold]
    fn padded<const BYTES: usize>(bytes: &[u8]) -> [u8; BYTES] {
        let mut window = [0; BYTES];
        window[..bytes.len()].copy_from_slice(bytes);
        window
    }
    (bytes.first_chunk().copied()).unwrap_or_else(|| padded(bytes))
}

/// Returns how many groups it has filled, which leaves out those near the end of `bytes`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn unpack_avx2(bytes: &[u8], width: usize, groups: &mut [[u32; GROUP]]) -> usize {
    use std::arch::x86_64::*;

    // Each half of a vector takes four numbers, from sixteen bytes of its own.
    let (bits, half) = (width as i32, width as i32 / 2);
    let nth = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let first_bits = _mm256_mullo_epi32(nth, _mm256_set1_epi32(bits));
    let halves = _mm256_setr_epi32(0, 0, 0, 0, half, half, half, half);
    let first_bytes = _mm256_sub_epi32(_mm256_srli_epi32::<3>(first_bits), halves);
    let order = _mm256_mullo_epi32(first_bytes, _mm256_set1_epi32(0x0101_0101));
    let order = _mm256_add_epi32(order, _mm256_set1_epi32(0x0302_0100));
    let shifts = _mm256_and_si256(first_bits, _mm256_set1_epi32(7));
    let mask = _mm256_set1_epi32((1 << bits) - 1);

    let count = match groups.len() * width + 32 <= bytes.len() {
        true => groups.len(),
        false => bytes.len().saturating_sub(32) / width,
    };
    for (index, group) in groups[..count].iter_mut().enumerate() {
        // SAFETY: 32 bytes follow the group's first, and the second half starts within 16.
        unsafe {
            let low = bytes.as_ptr().add(index * width);
            let packed = _mm256_loadu2_m128i(low.add(width / 2).cast(), low.cast());
            let numbers = _mm256_srlv_epi32(_mm256_shuffle_epi8(packed, order), shifts);
            _mm256_storeu_si256(group.as_mut_ptr().cast(), _mm256_and_si256(numbers, mask));
        }
    }
    count
}
