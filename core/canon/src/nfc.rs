//! Spares most text the full test for Unicode's form NFC.

use unicode_normalization::{IsNormalized, char::canonical_combining_class, is_nfc_quick};

/// The first byte of U+0300. No character before that needs a look.
const LATE: u8 = 0xcc;

/// Whether `text` is in NFC.
pub(crate) fn holds(text: &str) -> bool {
    let inert = text.as_bytes().chunks(16).enumerate().all(|(number, bytes)| {
        let late = bytes.iter().enumerate().filter(|(_, byte)| **byte >= LATE);
        // With no early exit, the first test is compiled to vector instructions.
        bytes.iter().copied().fold(0, u8::max) < LATE
            || late.filter_map(|(at, _)| text[16 * number + at..].chars().next()).all(is_inert)
    });
    inert || unicode_normalization::is_nfc(text)
}

/// Whether a character stays as it is, and changes none before it. Text of such is in NFC.
#[inline]
pub(crate) fn is_inert(character: char) -> bool {
    matches!(character, ..'\u{300}' | '\u{4e00}'..='\u{9fff}')
        || (canonical_combining_class(character) == 0
            && is_nfc_quick(std::iter::once(character)) == IsNormalized::Yes)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_characters_that_are_not_looked_up_are_inert() {
        for character in ('\0'..'\u{300}').chain('\u{4e00}'..='\u{9fff}') {
            assert_eq!(canonical_combining_class(character), 0);
            assert_eq!(is_nfc_quick(std::iter::once(character)), IsNormalized::Yes);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn it_agrees_with_the_full_test(
            text in "([a-zé]{0,20}[\u{2f0}-\u{330}\u{1100}\u{1161}\u{212b}\u{2019}数\u{1d15e}\u{1f600}]){0,3}",
        ) {
            prop_assert_eq!(holds(&text), unicode_normalization::is_nfc(&text));
        }
    }
}
