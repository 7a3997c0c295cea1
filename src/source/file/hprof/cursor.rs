//! HPROF's big-endian numbers, ids and typed values.

#[derive(Clone, Copy, Debug)]
pub enum Damage {
    CutOff,
    UnknownTag(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Primitive {
    pub name: &'static str,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum ValueType {
    Reference,
    Primitive(Primitive),
}

/// A run of ids, left in the file.
#[derive(Clone, Copy, Debug)]
pub struct Ids<'a> {
    bytes: &'a [u8],
    id_bytes: usize,
}

impl Ids<'_> {
    pub fn len(self) -> usize {
        self.bytes.len() / self.id_bytes
    }

    pub fn iter(self) -> impl Iterator<Item = u64> {
        self.bytes.chunks_exact(self.id_bytes).map(big_endian)
    }
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub id_bytes: u64,
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, bytes: u64) -> Result<&'a [u8], Damage> {
        let bytes = usize::try_from(bytes).map_err(|_| Damage::CutOff)?;
        self.rest.split_off(..bytes).ok_or(Damage::CutOff)
    }

    pub fn number(&mut self, bytes: u64) -> Result<u64, Damage> {
        self.take(bytes).map(big_endian)
    }

    pub fn tag(&mut self) -> Result<u8, Damage> {
        Ok(self.take(1)?[0])
    }

    pub fn id(&mut self) -> Result<u64, Damage> {
        self.number(self.id_bytes)
    }

    pub fn ids(&mut self, count: u64) -> Result<Ids<'a>, Damage> {
        Ok(Ids { bytes: self.take(count * self.id_bytes)?, id_bytes: self.id_bytes as usize })
    }

    pub fn value_type(&mut self) -> Result<ValueType, Damage> {
        let (name, bytes) = match self.tag()? {
            2 => return Ok(ValueType::Reference),
            4 => ("boolean", 1),
            5 => ("char", 2),
            6 => ("float", 4),
            7 => ("double", 8),
            8 => ("byte", 1),
            9 => ("short", 2),
            10 => ("int", 4),
            11 => ("long", 8),
            tag => return Err(Damage::UnknownTag(tag)),
        };
        Ok(ValueType::Primitive(Primitive { name, bytes }))
    }

    pub fn primitive(&mut self) -> Result<Primitive, Damage> {
        match self.value_type()? {
            ValueType::Primitive(primitive) => Ok(primitive),
            ValueType::Reference => Err(Damage::UnknownTag(2)),
        }
    }

    pub fn value(&mut self, of: ValueType) -> Result<u64, Damage> {
        self.number(of.bytes(self.id_bytes))
    }
}

impl ValueType {
    pub fn bytes(self, reference_bytes: u64) -> u64 {
        match self {
            Self::Reference => reference_bytes,
            Self::Primitive(primitive) => primitive.bytes,
        }
    }
}
