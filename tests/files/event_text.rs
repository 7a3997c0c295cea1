//! `text` in `events --json`, and `events --pretty`.

use std::path::Path;

use proptest::prelude::*;
use serde_json::Value;

use crate::common::{in_project, stdout};
use crate::inputs::print_fmt::{self, COMMON_CASES, KALLSYMS, KERNEL_CASES, PRINTK_FORMATS};
use crate::inputs::synthetic::{Trace, format_text};
use crate::inputs::trace_dat::{Buffer, Extras, version_7_with};
use crate::mutation::seeded;
use crate::support::*;
use crate::tools::in_corpus;
use crate::trace_cmd::trace_cmd_report;

fn texts(source: &Path) -> Vec<String> {
    events(source).iter().map(|event| event["text"].as_str().unwrap().to_owned()).collect()
}

/// The texts, which a recording must give too.
fn lasting_texts(source: &Path) -> Vec<String> {
    let texts_of_source = texts(source);
    assert_eq!(texts(&Scratch::recording_of(source)), texts_of_source);
    texts_of_source
}

/// What follows each event's name in the default text of `events`.
fn field_texts(source: &Path) -> Vec<String> {
    let lines = stdout(run_on(source, &["events"]));
    lines.lines().map(|line| line.splitn(3, ": ").nth(2).unwrap_or_default().to_owned()).collect()
}

fn their_texts(file: &Path) -> Vec<String> {
    let report = trace_cmd_report(file, &["-N"]);
    let text =
        |line: &str| Some(line.split_once("] ")?.1.splitn(3, ": ").nth(2)?.trim().to_owned());
    report.lines().filter_map(text).collect()
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default().trim()
}

fn file_of(trace: &Trace, printk_formats: &str) -> Scratch {
    let (kallsyms, printk_formats) = (KALLSYMS.into(), printk_formats.into());
    let extras = Extras { kallsyms, printk_formats, ..Extras::default() };
    let top = Buffer { name: "", clock: "boot", streams: trace.streams() };
    Scratch::holding(version_7_with(&trace.formats, &[top], "zstd", &extras))
}

/// The sample event, once with each format.
fn samples<'a>(formats: impl IntoIterator<Item = &'a str>) -> Scratch {
    let mut trace = Trace::default();
    for (format, ts) in formats.into_iter().zip(1..) {
        let file = print_fmt::format_file(format).replace("sample", &format!("sample{ts}"));
        let id = trace.format("acme", &file);
        trace.record(0, ts, &print_fmt::payload(id));
    }
    file_of(&trace, PRINTK_FORMATS)
}

#[test]
fn every_conversion_and_helper_renders() {
    let (formats, wanted): (Vec<_>, Vec<&str>) =
        COMMON_CASES.iter().chain(KERNEL_CASES).copied().unzip();
    assert_eq!(lasting_texts(&samples(formats)), wanted);
}

#[test]
#[ignore = "needs trace-cmd"]
fn trace_cmd_renders_the_common_cases_alike() {
    let (formats, wanted): (Vec<_>, Vec<&str>) = COMMON_CASES.iter().copied().unzip();
    assert_eq!(their_texts(&samples(formats)), wanted);
}

#[test]
fn what_cannot_be_rendered_falls_back_to_the_fields() {
    let nested = format!("\"%d\", {}1{}", "(".repeat(20_000), ")".repeat(20_000));
    let chained = format!("\"%d\", REC->zero{}", "+1".repeat(20_000));
    let negated = format!("\"%d\", {}REC->zero", "!".repeat(40_000));
    let file = samples([
        r#""%u", jiffies_to_msecs(REC->flags)"#,
        r#""%p", (struct page *)0x1000 + REC->zero"#,
        r#""%d", SOME_CONSTANT"#,
        r#""%d %d", REC->minus"#,
        r#""%d", REC->absent"#,
        r#""%d", 1 / REC->zero"#,
        r#""%d", REC->comm"#,
        r#""%u", REC->words[2]"#,
        r#""%pI6", REC->in4"#,
        r#""%pD", REC->function"#,
        r#""%s", __print_hex(REC->ip, 17)"#,
        r#""%2000000000d", 1"#,
        r#""%.*d", 2000000000, 1"#,
        r#""%9000d%9000d", 1, 2"#,
        r#""cut off"#,
        &nested,
        &chained,
        &negated,
    ]);
    let fields = field_texts(&file);
    assert!(fields.len() == 18 && fields[0].starts_with("minus=-5 flags="));
    assert_eq!(lasting_texts(&file), fields);
}

#[test]
fn a_perfetto_trace_has_its_fields_for_text() {
    let trace = in_project("tests/data/perfetto-v56.pftrace");
    let pretty = stdout(run_on(&trace, &["events", "--pretty"]));
    assert!(pretty.lines().count() > 100);
    assert_eq!(pretty, stdout(run_on(&trace, &["events"])));
}

#[test]
fn a_real_kernels_events_get_names_and_addresses() {
    let file = in_project("tests/data/faults/unrendered.dat");
    let texts = lasting_texts(&file);
    for wanted in [
        "sample_write: queue inbox holds 42 items, mask 0x2ca",
        "work struct 0xff1961a0243defc0: function once_deferred",
        "family=AF_INET protocol=IPPROTO_TCP sport=0 dport=9 saddr=127.0.0.1 daddr=127.0.0.1 \
         saddrv6=::ffff:127.0.0.1 daddrv6=::ffff:127.0.0.1 oldstate=TCP_CLOSE newstate=TCP_SYN_SENT",
        "7,3 RS 16 + 8 [dd]",
    ] {
        assert!(texts.iter().any(|text| text == wanted), "{wanted} in {texts:#?}");
    }
    let pretty = stdout(run_on(&file, &["events", "--pretty"]));
    assert_eq!(pretty.lines().count(), texts.len());
    assert!(pretty.lines().zip(&texts).all(|(line, text)| line.ends_with(&format!(": {text}"))));
    assert!(field_texts(&file)[0].starts_with("ip=0xffffffff"));
    assert_eq!(run_on(&file, &["events", "--pretty", "--json"]).status.code(), Some(2));
}

#[test]
fn ftraces_own_events_are_rendered() {
    const IP: [u8; 8] = 0xffff_ffff_8100_0004_u64.to_le_bytes();
    const PARENT: [u8; 8] = 0xffff_ffff_8100_0104_u64.to_le_bytes();
    let strings = "0x1 : \"%c%c %hd %lld %s|%*d %ps %pI4\\n\"\n0x2 : \"100%s\\n\"\n";
    let mut trace = Trace::default();
    let mut format = |name, last_fields: &[_], print_fmt| {
        let text = format_text(name, &[&[("unsigned long ip", 8)], last_fields].concat());
        trace.format("ftrace", &text.replace("\"\"", print_fmt))
    };
    let function = r#"" %ps <-- %ps", (void *)REC->ip, (void *)REC->parent_ip"#;
    let function = format("function", &[("unsigned long parent_ip", 8)], function);
    let bprint = format("bprint", &[("const char * fmt", 8), ("u32 buf[]", 0)], "\"%ps: %s\"");
    let bputs = format("bputs", &[("const char * str", 8)], "\"%ps: %s\"");
    let print = format("print", &[("char buf[]", 0)], "\"%ps: %s\"");
    let packed = [
        &1_u64.to_le_bytes()[..],
        b"ok",
        &(-2_i16).to_le_bytes(),
        &(-3_i64).to_le_bytes(),
        b"a\0??",
        &[3, 0, 0, 0, 9, 0, 0, 0],
        &PARENT,
        b"10.0.0.1\0",
    ];
    let events: [(u16, &[u8]); 5] = [
        (function, &PARENT),
        (bprint, &packed.concat()),
        (bputs, &2_u64.to_le_bytes()),
        (print, b"B|7|a\x1b\n\0"),
        (bprint, &[3, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0]),
    ];
    for ((id, rest), ts) in events.into_iter().zip(1..) {
        trace.record(0, ts, &[&id.to_le_bytes()[..], &[0; 6], &IP, rest].concat());
    }
    let wanted = [
        "first <-- second",
        "first: ok -2 -3 a|  9 second 10.0.0.1",
        "first: 100%s",
        "first: B|7|a\x1b",
        "ip=0xffffffff81000004 fmt=0x3 buf={5}",
    ];
    let file = file_of(&trace, strings);
    assert_eq!(lasting_texts(&file), wanted);
    assert!(stdout(run_on(&file, &["events", "--pretty"])).contains(r"first: B|7|a\u{1b}"));
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and trace-cmd"]
fn real_files_have_the_text_that_trace_cmd_prints() {
    let ours = ["unrendered", "dat-compressed", "time-offset"]
        .map(|name| in_project(&format!("tests/data/faults/{name}.dat")));
    let public = ["arm32_android_sched.dat", "arm32_android_thermal.dat", "raw_trace.dat"]
        .map(|name| in_corpus("trappy").join(name));
    for file in ours.iter().chain(&public) {
        // trace-cmd keeps the address of a marker's caller when it has no name for it.
        let as_theirs = |event: &Value| match first_line(event["text"].as_str().unwrap()) {
            text if event["event"] == "ftrace/print" && !text.starts_with("tracing_mark_write") => {
                format!("{:#x}: {text}", number(&event["fields"]["ip"]))
            }
            text => text.to_owned(),
        };
        assert_same_rows(events(file).iter().map(as_theirs).collect(), their_texts(file));
    }
}

/// An expression of `int`s as C source, and its value by Rust's arithmetic.
fn arithmetic() -> impl Strategy<Value = (String, i32)> {
    let constant = (0..300).prop_map(|value: i32| (value.to_string(), value));
    let leaf = prop_oneof![constant, Just(("REC->minus".to_owned(), -5))];
    leaf.prop_recursive(5, 30, 3, |inner| {
        (0..7, inner.clone(), inner.clone(), inner).prop_map(|(shape, (a, x), (b, y), (c, z))| {
            let (source, value) = match shape {
                0 => (format!("{a} - {b} - {c}"), x.wrapping_sub(y).wrapping_sub(z)),
                1 => (format!("{a} + {b} * {c}"), x.wrapping_add(y.wrapping_mul(z))),
                2 => (format!("{a} | {b} & ~{c}"), x | (y & !z)),
                3 => (format!("{a} < {b} ? {c} : -{a}"), if x < y { z } else { x.wrapping_neg() }),
                4 => (format!("{a} / 7 ^ {b} % 3"), (x / 7) ^ (y % 3)),
                5 => (
                    format!("(s8){a} >> 1 == {b} || !{c}"),
                    (i32::from(x as i8) >> 1 == y || z == 0).into(),
                ),
                _ => (format!("(int)((unsigned){a} >> 3)"), (x as u32 >> 3) as i32),
            };
            (format!("({source})"), value)
        })
    })
}

#[test]
fn random_arithmetic_has_its_value() {
    proptest!(seeded(3), |(cases in prop::collection::vec(arithmetic(), 100))| {
        let formats: Vec<_> = cases.iter().map(|case| format!("\"%d\", {}", case.0)).collect();
        let wanted: Vec<_> = cases.iter().map(|case| case.1.to_string()).collect();
        prop_assert_eq!(texts(&samples(formats.iter().map(String::as_str))), wanted);
    });
}
