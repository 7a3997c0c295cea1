//! C source as tokens.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A numeric literal, including its prefix and its suffix.
    Number(&'a str),
    Char(u8),
    /// A string literal, with its escapes decoded.
    Text(Vec<u8>),
    Punctuation(&'a str),
}

const PAIRS: [&str; 9] = ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

pub fn split(source: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let word_len = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let len = match first {
            '"' | '\'' => quoted_len(rest.as_bytes())?,
            _ if word_len != Some(0) => word_len.unwrap_or(rest.len()),
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => 2,
            _ => first.len_utf8(),
        };
        let (text, after) = rest.split_at(len);
        match (first, tokens.last_mut()) {
            // Strings side by side are one.
            ('"', Some(Token::Text(before))) => before.extend(unescape(&text[1..len - 1])),
            ('"', _) => tokens.push(Token::Text(unescape(&text[1..len - 1]))),
            ('\'', _) => tokens.push(Token::Char(*unescape(&text[1..len - 1]).first()?)),
            ('0'..='9', _) => tokens.push(Token::Number(text)),
            _ if word_len != Some(0) => tokens.push(Token::Word(text)),
            _ => tokens.push(Token::Punctuation(text)),
        }
        rest = after.trim_start();
    }
    Some(tokens)
}

/// Returns the length of the quoted literal that starts `source`, including both quotes.
fn quoted_len(source: &[u8]) -> Option<usize> {
    let mut at = 1;
    while *source.get(at)? != source[0] {
        at += if source[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

pub fn unescape(text: &str) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            plain.push(byte);
            continue;
        }
        match bytes.next() {
            Some(b'n') => plain.push(b'\n'),
            Some(b't') => plain.push(b'\t'),
            Some(b'r') => plain.push(b'\r'),
            Some(b'0') => plain.push(0),
            Some(itself @ (b'\\' | b'"' | b'\'')) => plain.push(itself),
            other => plain.extend([b'\\'].into_iter().chain(other)),
        }
    }
    plain
}
