//! Our figures against those of Perfetto's trace processor, on other people's files.

use tracetop::internals::event::heap::{ClassKind, HeapDump};
use tracetop::internals::perfetto::wire::put_bytes;

use crate::graphs::{analyse, class_rows, listing};
use crate::tools::{FAULTS, files_under, in_corpus, perfetto_sql};
use crate::{hprof, packets};

const EXTENSION: &str = "[com.android.art.tracing.ArtHeapGraphTracePacket.heap_graph]";

const CLASSES: &str = "
    include perfetto module android.memory.heap_graph.heap_graph_class_aggregation;
    select pid, graph_sample_ts, class.name, reachable_obj_count, reachable_size_bytes,
           dominated_size_bytes
    from android_heap_graph_class_aggregation
    join process using (upid) join heap_graph_class as class on class.id = type_id
    where reachable_obj_count > 0";

fn query(packets: &[Vec<u8>], sql: &str) -> Vec<String> {
    let mut trace = Vec::new();
    packets.iter().for_each(|packet| put_bytes(&mut trace, 1, packet));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trace).unwrap();
    perfetto_sql(file.path(), sql)
}

/// Our answer to `CLASSES`.
fn our_rows(dumps: Vec<HeapDump>) -> Vec<String> {
    let mut rows = Vec::new();
    // Without roots Perfetto finds nothing reachable, where we use stand-ins.
    for mut dump in dumps.into_iter().filter(|dump| dump.has_roots) {
        // The processor here is v52, which still took soft references for weak ones.
        for class in dump.classes.iter_mut().filter(|it| it.kind == ClassKind::SoftReference) {
            class.kind = ClassKind::WeakReference;
        }
        let (pid, ts) = (dump.pid, dump.ts);
        for (name, count, bytes, retained) in class_rows(&analyse(dump)) {
            rows.push(format!("{pid},{ts},{name},{count},{bytes},{retained}"));
        }
    }
    rows.sort();
    rows
}

/// The heap graph packets of a trace in text form, less the bitmap fields that our schema lacks.
fn heap_packets(trace: &str) -> Vec<Vec<u8>> {
    let lines = trace.lines().map(|line| line.split('#').next().unwrap().trim());
    let text = lines.filter(|line| !line.starts_with("bitmap_")).collect::<Vec<_>>().join("\n");
    let bodies = text.split("packet {").filter(|packet| packet.contains(EXTENSION));
    bodies
        .map(|body| body.trim_end().strip_suffix('}').unwrap().replace(EXTENSION, "heap_graph"))
        .map(|body| packets::from_text(&body))
        .collect()
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn perfettos_own_inputs_give_its_figures() {
    let (mut inputs, mut rows) = (0, 0);
    for path in files_under(&in_corpus("perfetto/diff_tests")) {
        if path.extension().is_none_or(|extension| extension != "textproto") {
            continue;
        }
        let packets = heap_packets(&std::fs::read_to_string(&path).unwrap());
        if !packets.is_empty() {
            let expected = query(&packets, CLASSES);
            assert_eq!(our_rows(packets::read(&packets)), expected, "{}", path.display());
            inputs += 1;
            rows += expected.len();
        }
    }
    assert!(inputs >= 24 && rows >= 50, "{inputs} inputs gave {rows} rows");
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn converted_hprof_files_give_the_same_figures() {
    for name in ["art/RI.hprof", "leakcanary/leak_service_binder.hprof"] {
        let dump = hprof::read(&std::fs::read(in_corpus(name)).unwrap()).unwrap();
        assert_eq!(dump.warnings, [""; 0], "{name}");
        let packets = packets::write(&dump);
        assert!(listing(&packets::read(&packets)[0]) == listing(&dump), "{name}");
        assert_eq!(query(&packets, FAULTS), [""; 0], "{name}");
        let expected = query(&packets, CLASSES);
        assert!(expected.len() > 500, "{name}");
        assert_eq!(our_rows(vec![dump]), expected, "{name}");
    }
}
