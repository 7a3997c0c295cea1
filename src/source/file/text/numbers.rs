//! Numbers at the start of some text. Each function returns the text that follows too.

/// `None` if there is no digit, or the number does not fit.
#[inline]
pub fn decimal(text: &[u8]) -> Option<(u64, &[u8])> {
    /// A number of no more digits than this cannot overflow.
    const SAFE_DIGITS: usize = 19;
    let (mut value, mut len) = (0u64, 0);
    while let Some(&digit @ b'0'..=b'9') = text.get(len) {
        let digit = u64::from(digit - b'0');
        value = match len < SAFE_DIGITS {
            true => value * 10 + digit,
            false => value.checked_mul(10)?.checked_add(digit)?,
        };
        len += 1;
    }
    (len > 0).then(|| (value, &text[len..]))
}

/// With or without `0x`.
pub fn hexadecimal(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.strip_prefix(b"0x").unwrap_or(text);
    let (digits, rest) = text.split_at(text.iter().take_while(|it| it.is_ascii_hexdigit()).count());
    Some((u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, rest))
}

/// Reads a decimal number, or a hexadecimal one after `0x`. A negative number is returned as its
/// two's complement.
#[inline]
pub fn integer(text: &[u8]) -> Option<(u64, &[u8])> {
    match text {
        [b'0', b'x', ..] => hexadecimal(text),
        [b'-', digits @ ..] => {
            let (value, rest) = decimal(digits)?;
            Some((0i64.checked_sub_unsigned(value)? as u64, rest))
        }
        _ => decimal(text),
    }
}

/// The whole of a word, as a thread's or process's id.
pub fn id(word: &[u8]) -> Option<i32> {
    let (value, []) = decimal(word)? else { return None };
    value.try_into().ok()
}
