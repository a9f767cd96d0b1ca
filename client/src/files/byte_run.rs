//! Finds the end of a run of ordinary bytes. Most runs end before a call of `memchr` has paid off.

const ONES: u64 = u64::MAX / 255;
/// How many words of eight bytes are searched in place.
const WORDS: usize = 3;

/// The position of the first of `bytes` that is one of `marks`.
#[inline]
pub(super) fn first_of(marks: [u8; 3], bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    for word in bytes.as_chunks().0.iter().take(WORDS) {
        // Only a zero byte borrows, so the lowest top bit that is left is that of the first mark.
        let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        let [a, b, c] = marks.map(|it| zeros(u64::from_le_bytes(*word) ^ (ONES * u64::from(it))));
        if a | b | c != 0 {
            return Some(at + (a | b | c).trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    memchr::memchr3(marks[0], marks[1], marks[2], &bytes[at..]).map(|found| at + found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_mark_is_found() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..20_000 {
            let marks = [(); 3].map(|()| random.u8(..));
            let bytes: Vec<_> = (0..random.usize(..60)).map(|_| random.u8(..)).collect();
            assert_eq!(first_of(marks, &bytes), bytes.iter().position(|it| marks.contains(it)));
        }
    }
}
