//! Names and callers in made-up programs, against the lists that the programs were made from.
#![cfg(target_arch = "x86_64")]

use proptest::prelude::*;
use proptest::sample::Index;
use tracetop::internals::event::UserFrame;

use crate::inputs::symbols::*;
use crate::mutation::seeded;

/// Functions that follow one another. The first is the outermost.
fn functions() -> impl Strategy<Value = Vec<Function>> {
    prop::collection::vec((2..200u64, 0..12u64), 2..16).prop_map(|shapes| {
        let mut start = TEXT.start;
        let function = |(index, (size, words)): (usize, (u64, u64))| {
            start += size;
            Function {
                name: format!("f{index}"),
                start: start - size,
                size,
                frame_bytes: (index > 0).then_some(8 * words),
            }
        };
        shapes.into_iter().enumerate().map(function).collect()
    })
}

/// Returns the innermost instruction and the stack of these calls, which start with the innermost. Each call
/// is its function's last instruction, and each frame is full of what looks like return addresses.
fn called(calls: &[&Function]) -> (u64, Vec<u8>) {
    let frame = |pair: &[&Function]| {
        let stale = vec![TEXT.start + 1; pair[0].frame_bytes.unwrap() as usize / 8];
        stale.into_iter().chain([pair[1].start + pair[1].size])
    };
    (calls[0].start + 1, calls.windows(2).flat_map(frame).flat_map(u64::to_le_bytes).collect())
}

fn names(file: &[u8], pc: u64, stack: &[u8], is_cut: bool) -> Vec<String> {
    let frames = unwind(file, &[pc], stack, is_cut).unwrap().remove(0);
    frames.iter().map(|frame| frame.function.to_string()).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_stack_gives_back_its_calls_or_says_where_it_stops(
        functions in functions(), picks in prop::collection::vec(any::<Index>(), 1..30), cut: Index,
    ) {
        let calls = Vec::from_iter(picks.iter().map(|it| it.get(&functions[1..])).chain(&functions[..1]));
        let wanted = Vec::from_iter(calls.iter().map(|it| it.name.clone()));
        let ((pc, stack), [symbols, strings]) = (called(&calls), symbol_table(&functions));
        for file in [elf(&[symbols, strings, eh_frame(&functions, &[])]), elf(&[go_table(&functions)])] {
            prop_assert_eq!(&names(&file, pc, &stack, false), &wanted);
            for (is_cut, mark) in [(true, UserFrame::CUT), (false, UserFrame::FAILED)] {
                let mut found = names(&file, pc, &stack[..cut.index(stack.len())], is_cut);
                prop_assert_eq!(found.pop().unwrap(), mark);
                prop_assert!(wanted.starts_with(&found) && found.len() < wanted.len());
            }
        }
    }

    #[test]
    fn a_function_with_no_symbol_has_its_address_and_never_its_neighbours_name(
        functions in functions(), is_named in prop::collection::vec(any::<bool>(), 16), within: Index,
    ) {
        let named = Vec::from_iter(functions.iter().zip(&is_named).filter(|it| *it.1).map(|it| it.0.clone()));
        let [symbols, strings] = symbol_table(&named);
        let file = elf(&[symbols, strings, eh_frame(&functions, &[])]);
        for (function, is_named) in functions.iter().zip(is_named) {
            let wanted = if is_named { function.name.clone() } else { format!("shop+{:#x}", function.start) };
            let pc = function.start + within.index(function.size as usize) as u64;
            prop_assert_eq!(&names(&file, pc, &[], false)[0], &wanted);
        }
    }
}

#[test]
fn a_rule_that_never_ends_costs_the_callers_and_nothing_more() {
    let function =
        [Function { name: "spin".into(), start: TEXT.start, size: 16, frame_bytes: Some(8) }];
    let jumps_to_itself = [0x0f, 3, 0x2f, 0xfd, 0xff];
    let [symbols, strings] = symbol_table(&function);
    let index = [1, 3, 3, 3, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0x10, 0, 0, 18, 0, 0, 0];
    let sections = [
        symbols,
        strings,
        eh_frame(&function, &jumps_to_itself),
        (".eh_frame_hdr", 1, index.into()),
    ];
    for count in [3, 4] {
        assert_eq!(
            names(&elf(&sections[..count]), TEXT.start + 2, &[0; 64], false),
            ["spin", UserFrame::FAILED]
        );
    }
}
