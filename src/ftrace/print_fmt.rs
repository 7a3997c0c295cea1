//! The names that an event's `print fmt` gives to a field's values.

/// The `{ value, "name" }` pairs that `printer` (`__print_symbolic` or `__print_flags`) applies
/// to `field`. A value is `None` where the kernel left it as an enum's name or an expression.
pub fn names(print_fmt: &str, printer: &str, field: &str) -> Vec<(Option<u64>, String)> {
    let applies = |call: &&str| {
        let rest = call.trim_start_matches(['(', ' ']).strip_prefix("REC->");
        rest.and_then(|rest| rest.strip_prefix(field)).is_some_and(|r| r.starts_with([',', ' ']))
    };
    let Some(call) = print_fmt.split(printer).skip(1).find(applies) else { return Vec::new() };
    let mut pairs = Vec::new();
    for item in call.split('{').skip(1) {
        let Some((pair, after)) = item.split_once('}') else { break };
        if let Some((value, name)) = pair.split_once(',')
            && let Some(name) = name.split('"').nth(1)
        {
            pairs.push((number(value.trim()), name.to_owned()));
        }
        if after.trim() != "," {
            break;
        }
    }
    pairs
}

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The meaning of `sched_switch`'s `prev_state`, whose bits move between kernels.
#[derive(Clone, Debug)]
pub struct TaskStates {
    letters: Vec<(u32, String)>,
    /// A thread with none of these bits is runnable; any other bit means preempted.
    pub sleeping: u32,
}

impl TaskStates {
    pub fn new(print_fmt: &str) -> Self {
        let listed = names(print_fmt, "__print_flags", "prev_state").into_iter();
        let mut letters: Vec<_> = listed.filter_map(|(bit, s)| Some((bit? as u32, s))).collect();
        if letters.is_empty() {
            // These are the bits from Linux 4.14 on. In older kernels too, the preempted bit lies
            // above all of them.
            letters = "SDTtXZPI".chars().zip(0..).map(|(c, bit)| (1 << bit, c.into())).collect();
        }
        Self { sleeping: letters.iter().fold(0, |mask, (bit, _)| mask | bit), letters }
    }

    /// The bits that have any of these letters.
    pub fn bits_of(&self, letters: &[&str]) -> u32 {
        let named = self.letters.iter().filter(|(_, letter)| letters.contains(&letter.as_str()));
        named.fold(0, |mask, (bit, _)| mask | bit)
    }

    pub fn write(&self, state: u32, out: &mut Vec<u8>) {
        let set = self.letters.iter().filter(|(bit, _)| state & bit != 0);
        for (index, (_, letter)) in set.enumerate() {
            out.extend((index > 0).then_some(b'|'));
            out.extend(letter.bytes().filter(u8::is_ascii_graphic));
        }
        out.extend((state & self.sleeping == 0).then_some(b'R'));
        out.extend((state & !self.sleeping != 0).then_some(b'+'));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_ends_with_its_call() {
        let fmt = r#""%s %s", __print_symbolic(REC->type2, { 5, "no" }),
            __print_symbolic(REC->type, { A, "a" }, {0x10,"b"}), __print_flags(REC->f, "|", { 1, "c" })"#;
        let want = [(None, "a".to_owned()), (Some(16), "b".to_owned())];
        assert_eq!(names(fmt, "__print_symbolic", "type"), want);
    }

    #[test]
    fn the_preempted_bit_comes_from_the_format() {
        let old =
            r#"__print_flags(REC->prev_state & (1024-1), "|", { 1, "S"} , { 256, "W" }) : "R""#;
        let text = |fmt, state| {
            let mut out = Vec::new();
            TaskStates::new(fmt).write(state, &mut out);
            String::from_utf8(out).unwrap()
        };
        assert_eq!([text(old, 256), text(old, 1024), text(old, 257)], ["W", "R+", "S|W"]);
        assert_eq!([text("", 256), text("", 0), text("", 128)], ["R+", "R", "I"]);
    }
}
