//! Numbers as spreadsheets write them: with a decimal comma or point, and perhaps grouped digits.

use std::borrow::Cow;

/// What has been seen of `.` and `,` as the decimal mark. `1,234` alone could be either a
/// fraction or a thousand; it is read as a fraction, and refused unless other cells bear that out.
#[derive(Default)]
pub(super) struct Marks {
    point: Evidence,
    comma: Evidence,
}

#[derive(Default)]
struct Evidence {
    certain: bool,
    doubtful: Option<(u64, String)>,
}

impl Marks {
    /// Whether some cell has shown its decimal mark beyond doubt.
    pub(super) fn is_settled(&self) -> bool {
        self.point.certain || self.comma.certain
    }

    /// Rewrites a number with a decimal point and no grouping. Any other cell stays as it is.
    pub(super) fn with_point<'a>(&mut self, cell: &'a str, line: u64) -> Cow<'a, str> {
        let cell = cell.trim();
        match cell.strip_prefix('\u{2212}') {
            Some(rest) => format!("-{}", self.rewrite(rest.trim(), line)).into(),
            None => self.rewrite(cell, line),
        }
    }

    fn rewrite<'a>(&mut self, cell: &'a str, line: u64) -> Cow<'a, str> {
        let (sign, unsigned) = cell.split_at(cell.starts_with(['-', '+']).into());
        let exponent = unsigned.bytes().position(|byte| matches!(byte, b'e' | b'E'));
        let (digits, exponent) = unsigned.split_at(exponent.unwrap_or(unsigned.len()));
        let Some(at) = digits.bytes().rposition(|byte| !byte.is_ascii_digit()) else {
            return cell.into();
        };
        let mark = digits.as_bytes()[at];
        let is_mark = matches!(mark, b'.' | b',') && digits.bytes().take(at).all(|it| it != mark);
        if !is_mark {
            return ungrouped(digits)
                .map_or(cell.into(), |digits| format!("{sign}{digits}{exponent}").into());
        }
        let (whole, fraction) = (&digits[..at], &digits[at + 1..]);
        let plain = if whole.bytes().all(|byte| byte.is_ascii_digit()) {
            Some(whole.into())
        } else {
            ungrouped(whole).map(Cow::Owned)
        };
        let Some(plain) = plain.filter(|_| !fraction.is_empty()) else { return cell.into() };

        let evidence = if mark == b'.' { &mut self.point } else { &mut self.comma };
        if fraction.len() == 3
            && exponent.is_empty()
            && (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
        {
            evidence.doubtful.get_or_insert_with(|| (line, cell.to_owned()));
        } else {
            evidence.certain = true;
        }
        if mark == b'.' && plain == whole {
            cell.into()
        } else {
            format!("{sign}{plain}.{fraction}{exponent}").into()
        }
    }

    /// Why a column cannot be read for sure, given what the rest of its `file` shows.
    pub(super) fn doubt(&self, file: &Self, delimiter: u8) -> Option<String> {
        let comma_is_mark = !self.point.certain && (self.comma.certain || file.comma.certain);
        let point_is_mark = !self.comma.certain
            && (self.point.certain
                || (!file.comma.certain && (file.point.certain || delimiter != b';')));
        let comma = self.comma.doubtful.as_ref().filter(|_| !comma_is_mark);
        let (line, cell) = comma.or(self.point.doubtful.as_ref().filter(|_| !point_is_mark))?;
        Some(format!(
            "line {line}: `{cell}` could be a fraction or thousands; save numbers with a decimal point and no grouping, between commas"
        ))
    }
}

/// The digits of `12,345,678` or `1 234`.
fn ungrouped(text: &str) -> Option<String> {
    let separator =
        text.chars().find(|c| !c.is_ascii_digit()).filter(|c| ".,' \u{a0}\u{202f}".contains(*c))?;
    let fits = |(position, group): (usize, &str)| {
        let length = if position == 0 {
            (1..=3).contains(&group.len()) && !group.starts_with('0')
        } else {
            group.len() == 3
        };
        length && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    text.split(separator).enumerate().all(fits).then(|| text.replace(separator, ""))
}
