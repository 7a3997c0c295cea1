//! Made-up programs, and the target for everything that reads another process's files and memory.

use std::rc::Rc;

use tracetop::internals::event::{MAX_FRAMES, MAX_NAME_BYTES, UserFrame};
use tracetop::internals::perfetto::wire::put_varint;
use tracetop::internals::source::live::sampling::mappings::{Mapping, Mappings};
use tracetop::internals::source::live::sampling::records;
use tracetop::internals::symbols::unwind::{
    AddressSpace, Code, Module, Registers, StackCopy, Unwinder,
};
use tracetop::internals::symbols::{Binary, JitMap};

/// Where a made-up program's code lies, in its file and among its addresses alike.
pub const TEXT: std::ops::Range<u64> = 0x1000..0x2000;
pub const STACK_START: u64 = 0x7000_0000;

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub start: u64,
    pub size: u64,
    /// What it has on the stack beneath its return address, from its second byte on. `None` for the outermost.
    pub frame_bytes: Option<u64>,
}

fn words<const N: usize>(values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    values.into_iter().flat_map(|value| value.to_le_bytes()[..N].to_vec()).collect()
}

/// An ELF file with these sections, each with its type. A symbol table's strings come next after it.
pub fn elf(sections: &[(&str, u64, Vec<u8>)]) -> Vec<u8> {
    let named = [(".text", 8, Vec::new())].into_iter().chain(sections.iter().cloned());
    let mut named = Vec::from_iter(named.chain([(".shstrtab", 3, Vec::new())]));
    let names = String::from_iter(named.iter().flat_map(|it| [it.0, "\0"]));
    named.last_mut().unwrap().2 = names.clone().into();
    let (mut body, mut headers) = (Vec::new(), vec![0; 64]);
    for (index, (name, kind, bytes)) in (1..).zip(&named) {
        let (address, size) =
            if index == 1 { (TEXT.start, TEXT.end - TEXT.start) } else { (0, bytes.len() as u64) };
        headers.extend(words::<4>([names.find(&format!("{name}\0")).unwrap() as u64, *kind]));
        headers.extend(words::<8>([0, address, 120 + body.len() as u64, size, index + 1, 4, 0]));
        body.extend(bytes);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let count = named.len() as u64;
    let start = [&b"\x7fELF\x02\x01\x01"[..], &[0; 9], &words::<2>([3, 62, 1, 0])].concat();
    let rest = [
        words::<8>([0, 64, 120 + body.len() as u64]),
        words::<2>([0, 0, 64, 56, 1, 64, count + 1, count]),
    ];
    let segment = words::<8>([1 | 5 << 32, 0, 0, 0, TEXT.end, TEXT.end, 4096]);
    [start, rest.concat(), segment, body, headers].concat()
}

pub fn symbol_table(functions: &[Function]) -> [(&'static str, u64, Vec<u8>); 2] {
    let (mut symbols, mut strings) = (vec![0; 24], vec![0]);
    for function in functions {
        const GLOBAL_FUNCTION_IN_TEXT: u64 = 0x1_0012 << 32;
        symbols.extend(words::<8>([
            strings.len() as u64 | GLOBAL_FUNCTION_IN_TEXT,
            function.start,
            function.size,
        ]));
        strings.extend(function.name.bytes().chain([0]));
    }
    [(".symtab", 2, symbols), (".strtab", 3, strings)]
}

/// x86-64's unwind tables, with no index. `extra` is added to each function's rules.
pub fn eh_frame(functions: &[Function], extra: &[u8]) -> (&'static str, u64, Vec<u8>) {
    let entry = |body: Vec<u8>| [words::<4>([body.len() as u64]), body].concat();
    // On entry the frame's top is rsp + 8, and the return address lies just beneath that.
    let mut bytes = entry(vec![0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1]);
    for function in functions {
        let mut rules = vec![0x07, 16];
        if let Some(frame_bytes) = function.frame_bytes {
            rules = vec![0x41, 0x0e];
            put_varint(&mut rules, frame_bytes + 8);
        }
        let head =
            [words::<4>([bytes.len() as u64 + 4]), words::<8>([function.start, function.size])];
        bytes.extend(entry([head.concat(), rules, extra.to_vec()].concat()));
    }
    (".eh_frame", 1, bytes)
}

/// Go 1.20's table. The functions are in order, and each lasts until the next.
pub fn go_table(functions: &[Function]) -> (&'static str, u64, Vec<u8>) {
    let (mut names, mut values, mut list, mut records) =
        (Vec::new(), vec![0], Vec::new(), Vec::new());
    for function in functions {
        let offset = function.start - TEXT.start;
        list.extend(words::<4>([offset, (8 * functions.len() + 4 + records.len()) as u64]));
        let flags = u64::from(function.frame_bytes.is_none()) << 8;
        records.extend(words::<4>([
            offset,
            names.len() as u64,
            0,
            0,
            values.len() as u64,
            0,
            0,
            0,
            0,
            0,
            flags,
        ]));
        names.extend(function.name.bytes().chain([0]));
        let steps = match function.frame_bytes {
            None | Some(0) => vec![2, function.size, 0],
            Some(bytes) => vec![2, 1, 2 * bytes, function.size - 1, 0],
        };
        steps.into_iter().for_each(|value| put_varint(&mut values, value));
    }
    list.extend(words::<4>(functions.last().map(|it| it.start + it.size - TEXT.start)));
    let [at_values, at_list] = [names.len(), names.len() + values.len()].map(|len| 72 + len as u64);
    let header = words::<8>([
        0x0801_0000_ffff_fff1,
        functions.len() as u64,
        0,
        TEXT.start,
        72,
        0,
        0,
        at_values,
        at_list,
    ]);
    (".gopclntab", 1, [header, names, values, list, records].concat())
}

/// A process that has loaded one file at its own addresses, and whose code can't be read.
struct OneFile(Rc<Module>);

impl AddressSpace for OneFile {
    fn code_at(&mut self, address: u64) -> Option<Code> {
        Some(Code::InModule(self.0.clone(), self.0.binary.address_of(address)?))
    }

    fn read(&mut self, _: u64, _: &mut [u8]) -> bool {
        false
    }
}

/// Returns the frames from each of these instructions, with the same stack for all.
pub fn unwind(file: &[u8], pcs: &[u64], stack: &[u8], is_cut: bool) -> Option<Vec<Vec<UserFrame>>> {
    let mut space = OneFile(Rc::new(Module::new(Binary::read(file)?, "/bin/shop".into())));
    let (mut unwinder, stack) =
        (Unwinder::default(), StackCopy { start: STACK_START, bytes: stack, is_cut });
    let from = |&pc: &u64| {
        let mut frames = Vec::new();
        unwinder.unwind(
            Registers { pc, sp: STACK_START, fp: pc % 2 * (STACK_START + 16), lr: 0 },
            &stack,
            &mut space,
            &mut frames,
        );
        frames
    };
    Some(pcs.iter().map(from).collect())
}

/// The input is tried as a program, as a JIT map, as a list of mappings and as a perf record.
pub fn run(bytes: &[u8]) -> bool {
    let pcs = Vec::from_iter((TEXT.start..TEXT.start + 0x100).step_by(0x0d));
    let stack = words::<8>(pcs.iter().cycle().take(300).copied());
    for frames in unwind(bytes, &pcs, &stack, true).into_iter().flatten() {
        assert!(
            frames.len() <= MAX_FRAMES
                && frames.iter().all(|it| it.function.len() <= MAX_NAME_BYTES)
        );
    }
    Binary::read(bytes).into_iter().for_each(|mut binary| binary.add_debug_file(bytes));
    let (map, mut mappings) = (JitMap::new(bytes.into()), Mappings::<()>::default());
    Mapping::list(bytes).for_each(|mapping| mappings.add(mapping));
    for &pc in &pcs {
        assert!(map.find(pc).is_none_or(|name| name.chars().count() <= MAX_NAME_BYTES));
        assert!(mappings.find(pc).is_none_or(|(mapping, ())| mapping.addresses.contains(&pc)));
    }
    _ = (records::parse(bytes), records::time(bytes));
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let names = ["main", "_ZN4shop7Catalog5priceEi.cold", "_RNvCs1234_4shop5parse", "_start"];
    let function = |(index, name): (u64, &str)| Function {
        name: name.into(),
        start: TEXT.start + 0x40 * index,
        size: 0x40,
        frame_bytes: (index < 3).then_some(16 * index),
    };
    let functions = Vec::from_iter((0..).zip(names).map(function));
    let [symbols, strings] = symbol_table(&functions);
    let build_id = (".note.gnu.build-id", 7, [words::<4>([4, 4, 3]), b"GNU\0abcd".into()].concat());
    let entries = functions.iter().zip(0..).flat_map(|(it, index)| [it.start, 18 + 27 * index]);
    let index = (
        ".eh_frame_hdr",
        1,
        [vec![1, 3, 3, 3], words::<4>([0, 4].into_iter().chain(entries))].concat(),
    );
    // The frame's top is rsp + 8, as a small program.
    let by_expression = eh_frame(&functions, &[0x0f, 2, 0x77, 8]);
    vec![
        elf(&[symbols.clone(), strings.clone(), by_expression]),
        elf(&[(".dynsym", 11, symbols.2), strings, eh_frame(&functions, &[]), index, build_id]),
        elf(&[go_table(&functions)]),
        b"1000 40 JS:*parse /a.js:1\n0x1020 0x40 int Shop.price(int)\n".into(),
        b"1000-2000 r-xp 00001000 fe:01 77   /a b (deleted)\n1040-1080 rwxp 00000000 00:00 0\n"
            .into(),
        words::<8>([9 | 88 << 48, 5 | 6 << 32, 1000, 2, 0, STACK_START, TEXT.start, 16, 1, 2, 16]),
        [
            words::<8>([10 | 96 << 48, 5, TEXT.start, 4096, 0, 0, 77, 0, 5]),
            b"/a\0\0\0\0\0\0".into(),
            words::<8>([5, 1000]),
        ]
        .concat(),
    ]
}
