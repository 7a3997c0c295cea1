//! The kernel's extensions to `%p`.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::helpers::{write_bit_list, write_bitmask, write_hex};
use super::printf::Style;
use crate::ftrace::Symbols;
use crate::ftrace::schema::widen;

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
/// The most bytes that `%ph` prints.
const MAX_HEX_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pointee {
    Mac {
        separator: Option<u8>,
        is_reversed: bool,
    },
    Ipv4(IpStyle),
    Ipv6(IpStyle),
    /// A `struct sockaddr` of either family.
    Socket {
        ip: IpStyle,
        with_port: bool,
    },
    Uuid {
        is_little_endian: bool,
        is_upper: bool,
    },
    Hex {
        separator: Option<u8>,
    },
    Bitmask,
    BitList,
    /// A physical or DMA address.
    Physical,
    /// An extension that reads the kernel's own structures, and so cannot be rendered.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IpStyle {
    /// `%pi`: IPv4 has leading zeros, and IPv6 no colons.
    is_contiguous: bool,
    /// IPv6 leaves out zeros.
    is_compressed: bool,
    /// IPv4 is in the host's byte order.
    is_reversed: bool,
}

/// `letters` are those after the `%p`.
pub fn style(letters: &[u8]) -> Style {
    let has = |letter| letters.iter().skip(1).any(|it| *it == letter);
    let ip = IpStyle {
        is_contiguous: letters.starts_with(b"i"),
        is_compressed: letters.starts_with(b"I") && has(b'c'),
        is_reversed: has(b'h') || has(b'l'),
    };
    Style::Pointee(match letters {
        [] | [b'K' | b'x', ..] => return Style::Address,
        [b'f', b'w', ..] => Pointee::Unknown,
        // Before Linux 5.5, `f` and `F` were for functions.
        [b's' | b'f', ..] => return Style::Function { with_offset: false },
        [b'S' | b'F' | b'B', ..] => return Style::Function { with_offset: true },
        [b'M', b'F', ..] => Pointee::Mac { separator: Some(b'-'), is_reversed: false },
        [b'M', ..] => Pointee::Mac { separator: Some(b':'), is_reversed: has(b'R') },
        [b'm', ..] => Pointee::Mac { separator: None, is_reversed: has(b'R') },
        [b'I' | b'i', b'4', ..] => Pointee::Ipv4(ip),
        [b'I' | b'i', b'6', ..] => Pointee::Ipv6(ip),
        [b'I' | b'i', b'S', ..] if !has(b'f') && !has(b's') => {
            Pointee::Socket { ip, with_port: has(b'p') }
        }
        [b'U', ..] => Pointee::Uuid {
            is_little_endian: has(b'l') || has(b'L'),
            is_upper: has(b'B') || has(b'L'),
        },
        [b'h', b'C', ..] => Pointee::Hex { separator: Some(b':') },
        [b'h', b'D', ..] => Pointee::Hex { separator: Some(b'-') },
        [b'h', b'N', ..] => Pointee::Hex { separator: None },
        [b'h', ..] => Pointee::Hex { separator: Some(b' ') },
        [b'b', b'l', ..] => Pointee::BitList,
        [b'b', ..] => Pointee::Bitmask,
        [b'a', ..] => Pointee::Physical,
        _ => Pointee::Unknown,
    })
}

/// An address with no name stays a number.
pub fn write_function(symbols: &Symbols, address: u64, with_offset: bool, out: &mut Vec<u8>) {
    let _ = match symbols.find(address) {
        Some(symbol) if with_offset => write!(out, "{}+{:#x}", symbol.name, address - symbol.start),
        Some(symbol) => out.write_all(symbol.name.as_bytes()),
        None => write!(out, "{address:#x}"),
    };
}

impl Pointee {
    /// Whether the conversion's width says how much there is, and pads nothing.
    pub fn is_sized_by_width(self) -> bool {
        matches!(self, Self::Hex { .. } | Self::Bitmask | Self::BitList)
    }

    /// `None` if there are too few bytes.
    pub fn write(self, bytes: &[u8], width: Option<usize>, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Mac { separator, is_reversed } => {
                write_hex(&first::<6>(bytes, is_reversed)?, separator, out)
            }
            Self::Ipv4(style) => write_ipv4(bytes, style, out),
            Self::Ipv6(style) => write_ipv6(bytes, style, out),
            Self::Socket { ip, with_port } => write_socket(bytes, ip, with_port, out),
            Self::Uuid { is_little_endian, is_upper } => {
                let start = out.len();
                write_uuid(first(bytes, false)?, is_little_endian, out)?;
                if is_upper {
                    out[start..].make_ascii_uppercase();
                }
                Some(())
            }
            Self::Hex { separator } => {
                write_hex(bytes.get(..width.unwrap_or(1).min(MAX_HEX_BYTES))?, separator, out)
            }
            Self::Bitmask => write_bitmask(bytes, width?, out),
            Self::BitList => write_bit_list(bytes, width?, out),
            Self::Physical if matches!(bytes.len(), 4 | 8) => {
                write!(out, "0x{:01$x}", widen(bytes, false), 2 * bytes.len()).ok()
            }
            Self::Physical | Self::Unknown => None,
        }
    }
}

fn first<const N: usize>(bytes: &[u8], is_reversed: bool) -> Option<[u8; N]> {
    let mut first = *bytes.first_chunk::<N>()?;
    if is_reversed {
        first.reverse();
    }
    Some(first)
}

fn write_ipv4(bytes: &[u8], style: IpStyle, out: &mut Vec<u8>) -> Option<()> {
    let octets @ [a, b, c, d] = first(bytes, style.is_reversed)?;
    match style.is_contiguous {
        true => write!(out, "{a:03}.{b:03}.{c:03}.{d:03}").ok(),
        false => write!(out, "{}", Ipv4Addr::from(octets)).ok(),
    }
}

fn write_ipv6(bytes: &[u8], style: IpStyle, out: &mut Vec<u8>) -> Option<()> {
    let octets = first::<16>(bytes, false)?;
    if style.is_compressed {
        return write!(out, "{}", Ipv6Addr::from(octets)).ok();
    }
    for (index, group) in octets.chunks(2).enumerate() {
        out.extend((index > 0 && !style.is_contiguous).then_some(b':'));
        write_hex(group, None, out)?;
    }
    Some(())
}

fn write_socket(bytes: &[u8], ip: IpStyle, with_port: bool, out: &mut Vec<u8>) -> Option<()> {
    match u16::from_le_bytes(first(bytes, false)?) {
        AF_INET => write_ipv4(bytes.get(4..)?, ip, out)?,
        AF_INET6 => {
            out.extend(with_port.then_some(b'['));
            write_ipv6(bytes.get(8..)?, ip, out)?;
            out.extend(with_port.then_some(b']'));
        }
        _ => return out.write_all(b"(einval)").ok(),
    }
    if with_port {
        write!(out, ":{}", u16::from_be_bytes(first(&bytes[2..], false)?)).ok()?;
    }
    Some(())
}

fn write_uuid(mut bytes: [u8; 16], is_little_endian: bool, out: &mut Vec<u8>) -> Option<()> {
    for (index, group) in [0..4, 4..6, 6..8, 8..10, 10..16].into_iter().enumerate() {
        let group = &mut bytes[group];
        if is_little_endian && index < 3 {
            group.reverse();
        }
        out.extend((index > 0).then_some(b'-'));
        write_hex(group, None, out)?;
    }
    Some(())
}
