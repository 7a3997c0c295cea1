//! `formats/` and `protos/` agree, and the tool that keeps them so follows its rules.

use std::collections::BTreeSet;
use std::fs;

use tracetop::internals::ftrace::format;

use crate::catalogue::messages::Message;
use crate::catalogue::{self, Catalogue, PROTO, Request};
use crate::common::in_project;
use crate::inputs::synthetic::{format_text, known_layouts, layout_text};
use crate::support::Scratch;
use crate::tools::files_under;

fn real_proto() -> String {
    fs::read_to_string(in_project(PROTO)).unwrap()
}

#[test]
fn every_format_has_its_message_and_every_message_a_format() {
    let (mut proto, mut events, mut missing) = (real_proto(), BTreeSet::new(), Vec::new());
    for layout in known_layouts() {
        let group = layout.split('/').next().unwrap();
        let schema = format::parse(group, layout_text(&layout).as_bytes()).unwrap();
        assert!(layout.starts_with(&format!("{}/format", schema.full_name())), "{layout}");
        if !catalogue::extend(&mut proto, &schema, None).unwrap().is_empty() {
            missing.push(layout);
        }
        events.insert(schema.full_name());
    }
    assert_eq!(missing, [""; 0], "run `cargo run --example add-event` on these");
    let messages = catalogue::read(&proto).unwrap();
    assert_eq!(BTreeSet::from_iter(messages.into_iter().map(|it| it.event)), events);
}

/// A project whose only message is one of Perfetto's.
struct Project(Scratch);

impl Project {
    fn new() -> Self {
        let folder = Scratch::unused();
        fs::create_dir_all(folder.join("protos")).unwrap();
        let proto = "syntax = \"proto2\";\npackage tracetop;\nmessage FtraceEvent {
  oneof event {\n    // ftrace/print\n    Print print = 3;\n  }\n}\n
message Print {\n  optional uint64 ip = 1;\n}\n";
        fs::write(folder.join(PROTO), proto).unwrap();
        Self(folder)
    }

    /// Returns the message as it then stands.
    fn add(&self, event: &str, fields: &[&str], options: Request) -> anyhow::Result<String> {
        let (group, name) = event.rsplit_once('/').unwrap();
        let text = format_text(name, &Vec::from_iter(fields.iter().map(|&field| (field, 4))));
        Catalogue(&self.0).add(&Request { group, text: &text, ..options })?;
        let messages = catalogue::read(&fs::read_to_string(self.0.join(PROTO))?)?;
        let Message { entry_name, number, fields, .. } =
            messages.into_iter().find(|it| it.event == event).unwrap();
        let fields = fields.iter().map(|it| {
            let kind = if it.text {
                "text"
            } else if it.signed {
                "int"
            } else {
                "uint"
            };
            format!(", {kind} {}={}", it.name, it.number)
        });
        Ok(format!("{entry_name}={number}{}", String::from_iter(fields)))
    }

    fn files(&self) -> Vec<(String, String)> {
        let file = |path: std::path::PathBuf| {
            let name = path.strip_prefix(&*self.0).unwrap().display().to_string();
            (name, fs::read_to_string(path).unwrap())
        };
        files_under(&self.0).into_iter().map(file).collect()
    }
}

const PLAIN: Request = Request { group: "", text: "", number: None, label: None };

fn labelled(label: &str) -> Request<'_> {
    Request { label: Some(label), ..PLAIN }
}

fn numbered(number: u32) -> Request<'static> {
    Request { number: Some(number), ..PLAIN }
}

#[test]
fn new_events_are_numbered_in_turn_and_adding_twice_changes_nothing() {
    let project = Project::new();
    let add = || project.add("acme/spin", &["int a", "u32 b", "char c[4]"], PLAIN).unwrap();
    assert_eq!(add(), "spin=65536, int a=1, uint b=2, text c=3");
    let files = project.files();
    assert_eq!(files[0].0, "formats/acme/spin/format");
    add();
    assert_eq!(project.files(), files);
    assert_eq!(project.add("acme/halt", &[], PLAIN).unwrap(), "halt=65537");
}

#[test]
fn fields_are_only_appended_and_a_removed_one_keeps_its_number() {
    let project = Project::new();
    project.add("acme/spin", &["int a", "int b"], PLAIN).unwrap();
    let later = project.add("acme/spin", &["int c", "int a"], labelled("v2")).unwrap();
    assert_eq!(later, "spin=65536, int a=1, int b=2, int c=3");
    assert_eq!(project.files()[1].0, "formats/acme/spin/format.v2");
}

#[test]
fn our_fields_in_perfettos_messages_start_at_1000() {
    let project = Project::new();
    let print = project.add("ftrace/print", &["int x", "u32 ip", "int y"], PLAIN).unwrap();
    assert_eq!(print, "print=3, uint ip=1, int x=1000, int y=1001");
    assert_eq!(project.add("acme/spin", &["int a"], numbered(900)).unwrap(), "spin=900, int a=1");
    let later = project.add("acme/spin", &["int b"], labelled("v2")).unwrap();
    assert_eq!(later, "spin=900, int a=1, int b=1000");
}

#[test]
fn a_name_that_is_taken_or_is_no_identifier_gets_its_group_in_front() {
    let project = Project::new();
    let names = ["acme/print", "acme/0", "a-b/trace", "acme/pid"]
        .map(|event| project.add(event, &[], PLAIN).unwrap());
    assert_eq!(names, ["acme_print=65536", "acme_0=65537", "a_b_trace=65538", "acme_pid=65539"]);
}

#[test]
fn a_refusal_gives_its_reason_and_writes_nothing() {
    let project = Project::new();
    project.add("acme/spin", &["int a"], PLAIN).unwrap();
    let files = project.files();
    for (event, fields, options, reason) in [
        ("acme/spin", &["int b"][..], PLAIN, "--label"),
        ("acme/spin", &["char a[4]"], labelled("v2"), "text in one layout"),
        ("acme/spin", &["int a"], numbered(900), "has number 65536"),
        ("acme/halt", &[], numbered(3), "number of ftrace/print"),
        ("acme/halt", &[], numbered(45), "number of block/block_rq_issue"),
        ("acme/halt", &[], numbered(70_000), "leave out --number"),
        ("acme/halt", &["int a", "int a"], PLAIN, "would not compile"),
        ("../halt", &[], PLAIN, "cannot name a file"),
    ] {
        let error = project.add(event, fields, options).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(project.files(), files);
    }
}
