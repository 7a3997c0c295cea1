//! Destroyed activities and detached fragments.

use std::process::Command;

use serde_json::{Value, json};
use tracetop::internals::heap::Analysis;

use crate::graphs::analyse;
use crate::hprof::read;
use crate::hprof_file::HprofFile;
use crate::hprof_file::Value::{Bool, Int, Ref};
use crate::jvm::Program;
use crate::packets;
use crate::tools::{in_corpus, run};

const ACTIVITY: u64 = 1;
const SCREEN: u64 = 2;
const FRAGMENT: u64 = 3;
const REFERENCE: u64 = 4;
const SOFT: u64 = 5;
const WEAK: u64 = 6;
const FINALIZER: u64 = 7;
const HOLDER: u64 = 8;
const JNI_GLOBAL: u8 = 0x01;

struct Heap(HprofFile);

impl Heap {
    fn new(fragment_class: &str, called_field: &str) -> Self {
        let mut file = HprofFile::new("1.0.3", 4, 0);
        let (object, flag) = (Ref(0), Bool(false));
        let of_activity = [("mWindow", object), ("mFinished", flag), ("mDestroyed", flag)];
        let of_fragment = [("mState", Int(0)), (called_field, flag), ("mFragmentManager", object)];
        for (class, superclass, fields) in [
            // A subclass's own field of that name says nothing.
            ((SCREEN, "a.Screen\x1b[2J"), ACTIVITY, &[("mDestroyed", flag)][..]),
            ((ACTIVITY, "android.app.Activity"), 0, &of_activity),
            ((FRAGMENT, fragment_class), 0, &of_fragment),
            ((REFERENCE, "java.lang.ref.Reference"), 0, &[("referent", object)]),
            ((SOFT, "java.lang.ref.SoftReference"), REFERENCE, &[]),
            ((WEAK, "java.lang.ref.WeakReference"), REFERENCE, &[]),
            ((FINALIZER, "java.lang.ref.FinalizerReference"), REFERENCE, &[("zombie", object)]),
            ((HOLDER, "a.Holder"), 0, &[("held", object)]),
        ] {
            file.class(class, superclass, 16, &[], fields);
        }
        Self(file)
    }

    fn usual() -> Self {
        Self::new("androidx.fragment.app.Fragment", "mCalled")
    }

    fn activity(&mut self, id: u64, is_destroyed: bool, window: u64) -> u64 {
        let values = [Bool(!is_destroyed), Ref(window), Bool(true), Bool(is_destroyed)];
        self.0.instance(id, SCREEN, &values);
        id
    }

    fn fragment(&mut self, id: u64, was_called: bool, manager: u64) -> u64 {
        self.0.instance(id, FRAGMENT, &[Int(0), Bool(was_called), Ref(manager)]);
        id
    }

    fn holder(&mut self, id: u64, class: u64, held: u64) -> u64 {
        self.0.instance(id, class, &[Ref(held)]);
        id
    }

    fn root(&mut self, id: u64) {
        self.0.root(JNI_GLOBAL, id, 4);
    }

    fn analyse(&self) -> Analysis {
        analyse(read(&self.0.finish()).unwrap())
    }

    fn report(&self, options: &[&str]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.0.finish()).unwrap();
        let mut tracetop = Command::new(env!("CARGO_BIN_EXE_tracetop"));
        run(tracetop.arg("report").arg(file.path()).args(options))
    }

    fn json(&self) -> Value {
        serde_json::from_str::<Value>(&self.report(&["--json"])).unwrap()["heaps"][0].take()
    }
}

fn leaked_ids(analysis: &Analysis) -> Vec<u64> {
    analysis.leaks().found.iter().map(|leak| analysis.object(leak.object).id).collect()
}

#[test]
fn only_what_has_ended_is_a_leak_and_the_largest_comes_first() {
    for package in ["androidx.fragment.app", "android.support.v4.app", "android.app"] {
        let mut heap = Heap::new(&format!("{package}.Fragment"), "mCalled");
        heap.0.byte_array(99, 1000);
        let detached = heap.fragment(100, true, 0);
        let not_yet_attached = heap.fragment(101, false, 0);
        // Its manager is missing from the dump, which does not make it null.
        let attached = heap.fragment(102, true, 999);
        let finishing = heap.activity(103, false, 0);
        let destroyed = heap.activity(104, true, 99);
        for id in [detached, not_yet_attached, attached, finishing, destroyed] {
            heap.root(id);
        }
        let analysis = heap.analyse();
        assert_eq!(leaked_ids(&analysis), [destroyed, detached], "{package}");
        assert_eq!(analysis.leaks().doubt, None);
    }
}

#[test]
fn what_the_collector_may_take_is_no_leak() {
    let mut heap = Heap::usual();
    let [_garbage, softly, weakly, queued, finalizing] =
        [100, 101, 102, 103, 104].map(|id| heap.activity(id, true, 0));
    heap.0.instance(200, FINALIZER, &[Ref(queued), Ref(0)]);
    for id in [200, heap.holder(201, SOFT, softly), heap.holder(202, WEAK, weakly)] {
        heap.root(id);
    }
    heap.0.root(0x8a, finalizing, 0);
    let json = heap.json();
    assert_eq!((&json["leaks"], &json["leaks_doubt"]), (&json!([]), &Value::Null));
}

#[test]
fn what_only_the_object_being_finalized_holds_is_no_leak() {
    let file = include_bytes!("../data/cases/finalizer-daemon.hprof");
    let analysis = analyse(read(file).unwrap());
    let leaks = analysis.leaks().found.iter().map(|leak| analysis.object(leak.object).class_name);
    assert_eq!(Vec::from_iter(leaks), ["com.example.LoginActivity"]);
}

#[test]
fn a_finalizers_stack_makes_no_leak_and_any_other_threads_does() {
    const DAEMON: u64 = 9;
    const JAVA_FRAME: u8 = 0x03;
    const THREAD: u8 = 0x08;
    let mut heap = Heap::usual();
    let fields = [("finalizingObject", Ref(0)), ("thread", Ref(0))];
    heap.0.class((DAEMON, "java.lang.Daemons$FinalizerDaemon"), 0, 16, &[], &fields);
    let [finalizing, local, on_both, on_main] =
        [100, 101, 102, 103].map(|id| heap.activity(id, true, 0));
    let [finalizer, main] = [200, 201].map(|id| heap.holder(id, HOLDER, 0));
    for (id, thread) in [(finalizing, 1), (local, 1), (on_both, 1), (on_both, 2), (on_main, 2)] {
        heap.0.root_of_thread(JAVA_FRAME, id, thread);
    }
    heap.0.root_of_thread(THREAD, finalizer, 1);
    heap.0.root_of_thread(THREAD, main, 2);
    heap.0.instance(300, DAEMON, &[Ref(finalizing), Ref(finalizer)]);
    heap.root(300);
    assert_eq!(leaked_ids(&heap.analyse()), [on_both, on_main]);
}

#[test]
fn a_cleaner_holds_a_leak_only_until_it_is_due() {
    const PHANTOM: u64 = 9;
    const CLEANER: u64 = 10;
    let mut heap = Heap::usual();
    heap.0.class((PHANTOM, "java.lang.ref.PhantomReference"), REFERENCE, 16, &[], &[]);
    heap.0.class((CLEANER, "sun.misc.Cleaner"), PHANTOM, 16, &[], &[("thunk", Ref(0))]);
    let [of_due, of_waiting] = [100, 101].map(|id| heap.activity(id, true, 0));
    let watched = heap.holder(200, HOLDER, 0);
    heap.0.instance(300, CLEANER, &[Ref(of_due), Ref(0)]);
    heap.0.instance(301, CLEANER, &[Ref(of_waiting), Ref(watched)]);
    [watched, 300, 301].into_iter().for_each(|id| heap.root(id));
    assert_eq!(leaked_ids(&heap.analyse()), [of_waiting]);
}

#[test]
fn the_path_is_strong_even_where_a_soft_one_is_shorter() {
    let mut heap = Heap::usual();
    let activity = heap.activity(0x100, true, 0);
    let inner = heap.holder(201, HOLDER, activity);
    for id in [heap.holder(200, SOFT, activity), heap.holder(202, HOLDER, inner)] {
        heap.root(id);
    }
    let path = json!([
        {"held_by": "JNI global", "class": "a.Holder"},
        {"held_by": "a.Holder.held", "class": "a.Holder"},
        {"held_by": "a.Holder.held", "class": "a.Screen\x1b[2J"},
    ]);
    let leak = json!({"kind": "destroyed activity", "class": "a.Screen\x1b[2J", "id": "100",
        "retained_bytes": 16, "path": path, "path_is_cut": false});
    assert_eq!(heap.json()["leaks"], json!([leak]));
    let text = heap.report(&[]);
    assert!(text.contains("@100 retains 16 B\n  JNI global -> a.Holder\n"), "{text}");
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_report_keeps_the_end_of_a_long_path() {
    let mut heap = Heap::usual();
    let activity = heap.activity(100, true, 0);
    let first = (101..200).fold(activity, |held, id| heap.holder(id, HOLDER, held));
    heap.root(first);
    let leak = heap.json()["leaks"][0].take();
    assert_eq!((&leak["path_is_cut"], &leak["path"][49]["class"]), (&json!(true), &leak["class"]));
    let analysis = heap.analyse();
    assert_eq!(analysis.path(analysis.leaks().found[0].object).unwrap().steps(0).len(), 100);
}

#[test]
fn a_dump_that_cannot_tell_says_so() {
    let assert_unknown = |analysis: &Analysis, reason: &str| {
        let leaks = analysis.leaks();
        assert!(leaks.are_unknown() && leaks.doubt.unwrap().contains(reason), "{leaks:?}");
    };
    let mut heap = Heap::new("androidx.fragment.app.Fragment", "a");
    let activity = heap.activity(100, true, 0);
    let fragment = heap.fragment(101, true, 0);
    assert_unknown(&heap.analyse(), "no roots");
    heap.root(fragment);
    assert_unknown(&heap.analyse(), "obfuscated");
    assert!(heap.json()["leaks"].is_null() && heap.report(&[]).contains("can't tell"));

    heap.root(activity);
    assert_eq!(leaked_ids(&heap.analyse()), [activity]);
    assert!(heap.report(&[]).contains("There may be more"));
    let graph = packets::read(&packets::write(heap.analyse().dump())).remove(0);
    assert_unknown(&analyse(graph), "no field values");

    let mut heap = Heap::usual();
    heap.0.instance(100, SCREEN, &[Bool(true)]);
    heap.root(100);
    assert_unknown(&heap.analyse(), "incomplete");
}

/// The dashboard's tests open it.
#[test]
fn the_saved_dump_is_current() {
    let mut heap = Heap::usual();
    heap.0.byte_array(0x99, 4096);
    let ended = [heap.activity(0x100, true, 0x99), heap.fragment(0x101, true, 0)];
    for id in ended.map(|id| heap.holder(id + 0x100, HOLDER, id)) {
        heap.root(id);
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/leak-screens.hprof");
    if std::env::var_os("UPDATE_FIXTURES").is_some() {
        std::fs::write(path, heap.0.finish()).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == heap.0.finish(), "run with UPDATE_FIXTURES=1");
}

#[test]
#[ignore = "needs a JDK"]
fn a_real_jvms_fields_are_read() {
    let (file, _) = Program::compile("android.app.Screens").dump(&[]);
    let analysis = analyse(read(&file).unwrap());
    let leaks = analysis.leaks().found.iter().map(|leak| analysis.object(leak.object).class_name);
    let expected = ["android.app.Screens$Destroyed", "android.app.Screens$Detached"];
    assert_eq!(Vec::from_iter(leaks), expected);
}

/// Its app leaks a service, and has no instance of an activity or a fragment.
#[test]
#[ignore = "needs the corpus"]
fn a_real_android_dump_has_its_destroyed_services_and_nothing_else() {
    let file = std::fs::read(in_corpus("leakcanary/leak_service_binder.hprof")).unwrap();
    let analysis = analyse(read(&file).unwrap());
    assert!(analysis.dump().classes.iter().any(|class| class.name == "android.app.Activity"));
    let leaks = analysis.leaks().found.iter().map(|leak| analysis.object(leak.object).class_name);
    let leaks = Vec::from_iter(leaks);
    assert!(leaks.len() == 2 && leaks.iter().all(|name| name.ends_with("Service")), "{leaks:?}");
    assert_eq!(analysis.leaks().doubt, None);
}
