//! Writes small HPROF files.

#[derive(Clone, Copy)]
pub enum Value {
    Ref(u64),
    Int(u32),
    Bool(bool),
}

pub struct HprofFile {
    id_bytes: usize,
    /// The header and the records before the dump.
    start: Vec<u8>,
    pub dump: Vec<u8>,
    texts: Vec<String>,
}

impl HprofFile {
    pub fn new(version: &str, id_bytes: usize, unix_ms: u64) -> Self {
        let magic = format!("JAVA PROFILE {version}\0");
        let start = [magic.as_bytes(), &u4(id_bytes), &unix_ms.to_be_bytes()].concat();
        Self { id_bytes, start, dump: Vec::new(), texts: Vec::new() }
    }

    /// Of `fields`, only names and types matter.
    pub fn class(
        &mut self,
        (id, name): (u64, &str),
        superclass: u64,
        instance_bytes: usize,
        statics: &[(&str, Value)],
        fields: &[(&str, Value)],
    ) {
        let load = [u4(0), self.id(id), u4(0), self.text(name)].concat();
        self.start.extend(record(0x02, &load));
        // No loader, signers, protection domain, reserved ids or constants.
        let mut body =
            [self.id(superclass), self.id(0).repeat(5), u4(instance_bytes), vec![0; 2]].concat();
        for (list, has_values) in [(statics, true), (fields, false)] {
            body.extend((list.len() as u16).to_be_bytes());
            for &(name, value) in list {
                body.extend(self.text(name));
                body.push(match value {
                    Value::Ref(_) => 2,
                    Value::Bool(_) => 4,
                    Value::Int(_) => 10,
                });
                body.extend(self.value(value).into_iter().filter(|_| has_values));
            }
        }
        self.object(0x20, id, &[body]);
    }

    pub fn instance(&mut self, id: u64, class: u64, values: &[Value]) {
        let values: Vec<_> = values.iter().flat_map(|&value| self.value(value)).collect();
        self.object(0x21, id, &[self.id(class), u4(values.len()), values]);
    }

    pub fn object_array(&mut self, id: u64, class: u64, elements: &[u64]) {
        let ids = elements.iter().flat_map(|&element| self.id(element)).collect();
        self.object(0x22, id, &[u4(elements.len()), self.id(class), ids]);
    }

    pub fn byte_array(&mut self, id: u64, length: usize) {
        self.object(0x23, id, &[u4(length), vec![8], vec![0; length]]);
    }

    /// Android's record for an array whose content is left out.
    pub fn array_without_data(&mut self, id: u64, length: usize, element_type: u8) {
        self.object(0xc3, id, &[u4(length), vec![element_type]]);
    }

    pub fn root(&mut self, tag: u8, id: u64, detail_bytes: usize) {
        self.dump.extend([vec![tag], self.id(id), vec![0; detail_bytes]].concat());
    }

    /// A root of the thread with this serial number: the thread itself, or one on its stack.
    pub fn root_of_thread(&mut self, tag: u8, id: u64, thread: usize) {
        self.root(tag, id, 0);
        self.dump.extend([u4(thread), u4(0)].concat());
    }

    pub fn finish(&self) -> Vec<u8> {
        if self.start.starts_with(b"JAVA PROFILE 1.0.1") {
            return [self.start.clone(), record(0x0c, &self.dump)].concat();
        }
        [self.start.clone(), record(0x1c, &self.dump), record(0x2c, &[])].concat()
    }

    fn object(&mut self, tag: u8, id: u64, parts: &[Vec<u8>]) {
        self.dump.extend([vec![tag], self.id(id), u4(0), parts.concat()].concat());
    }

    fn text(&mut self, text: &str) -> Vec<u8> {
        let at = self.texts.iter().position(|known| known == text).unwrap_or(self.texts.len());
        let id = self.id(at as u64 + 1);
        if at == self.texts.len() {
            self.texts.push(text.to_owned());
            self.start.extend(record(0x01, &[&id, text.as_bytes()].concat()));
        }
        id
    }

    fn id(&self, id: u64) -> Vec<u8> {
        id.to_be_bytes()[8 - self.id_bytes..].to_vec()
    }

    fn value(&self, value: Value) -> Vec<u8> {
        match value {
            Value::Ref(id) => self.id(id),
            Value::Int(number) => u4(number as usize),
            Value::Bool(is_true) => vec![is_true.into()],
        }
    }
}

fn u4(number: usize) -> Vec<u8> {
    (number as u32).to_be_bytes().to_vec()
}

pub fn record(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &u4(0), &u4(body.len()), body].concat()
}
