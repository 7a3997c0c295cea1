//! A made-up Android photo app that keeps every screen it has closed.

use std::path::Path;

use tracetop::internals::heap::growth;

use crate::graphs::{analyse, class_rows, path_to_biggest};
use crate::hprof::read;
use crate::hprof_file::HprofFile;
use crate::hprof_file::Value::{Int, Ref};

const OBJECT: u64 = 0x7000_0100;
const OBJECTS: u64 = 0x7000_0200;
const STRING: u64 = 0x7000_0300;
const LIST: u64 = 0x7000_0400;
const REFERENCE: u64 = 0x7000_0500;
const WEAK: u64 = 0x7000_0600;
const THREAD: u64 = 0x7000_0700;
const BITMAP: u64 = 0x7000_0800;
const VIEW: u64 = 0x7000_0900;
const BUS: u64 = 0x12c0_0100;
const ACTIVITY: u64 = 0x12c0_0200;
const CACHE: u64 = 0x12c0_0300;

const THE_BUS: u64 = 0x12c1_0000;
const THE_CACHE: u64 = 0x12c1_0010;

struct App {
    file: HprofFile,
    last_id: u64,
}

impl App {
    fn add(&mut self, write: impl FnOnce(&mut HprofFile, u64)) -> u64 {
        self.last_id += 0x40;
        write(&mut self.file, self.last_id);
        self.last_id
    }

    fn string(&mut self, length: usize) -> u64 {
        let value = self.add(|file, id| file.byte_array(id, length));
        self.add(|file, id| file.instance(id, STRING, &[Ref(value)]))
    }

    fn bitmap(&mut self, width: u32, height: u32) -> u64 {
        let pixels =
            self.add(|file, id| file.array_without_data(id, (width * height * 4) as usize, 8));
        self.add(|file, id| file.instance(id, BITMAP, &[Ref(pixels), Int(width), Int(height)]))
    }

    fn list(&mut self, items: &[u64]) -> u64 {
        let array = self.add(|file, id| file.object_array(id, OBJECTS, items));
        self.add(|file, id| file.instance(id, LIST, &[Ref(array), Int(items.len() as u32)]))
    }

    fn activity(&mut self) -> u64 {
        let (bitmap, title) = (self.bitmap(1080, 720), self.string(12));
        let view = self.add(|file, id| file.instance(id, VIEW, &[Ref(bitmap), Ref(id + 0x40)]));
        self.add(|file, id| file.instance(id, ACTIVITY, &[Ref(view), Ref(title)]))
    }
}

fn add_classes(file: &mut HprofFile) {
    let (object, int) = (Ref(0), Int(0));
    let bitmap = [("mBuffer", object), ("mWidth", int), ("mHeight", int)];
    for (class, superclass, statics, fields) in [
        ((OBJECT, "java.lang.Object"), 0, &[][..], &[][..]),
        ((OBJECTS, "java.lang.Object[]"), OBJECT, &[], &[]),
        ((STRING, "java.lang.String"), OBJECT, &[], &[("value", object)]),
        ((LIST, "java.util.ArrayList"), OBJECT, &[], &[("elementData", object), ("size", int)]),
        ((REFERENCE, "java.lang.ref.Reference"), OBJECT, &[], &[("referent", object)]),
        ((WEAK, "java.lang.ref.WeakReference"), REFERENCE, &[], &[]),
        ((THREAD, "java.lang.Thread"), OBJECT, &[], &[("name", object)]),
        ((BITMAP, "android.graphics.Bitmap"), OBJECT, &[], &bitmap),
        (
            (VIEW, "android.widget.ImageView"),
            OBJECT,
            &[],
            &[("mBitmap", object), ("mContext", object)],
        ),
        (
            (BUS, "com.example.photos.EventBus"),
            OBJECT,
            &[("INSTANCE", Ref(THE_BUS))],
            &[("listeners", object)],
        ),
        (
            (ACTIVITY, "com.example.photos.PhotoActivity"),
            OBJECT,
            &[],
            &[("photo", object), ("title", object)],
        ),
        (
            (CACHE, "com.example.photos.ThumbnailCache"),
            OBJECT,
            &[("INSTANCE", Ref(THE_CACHE))],
            &[("thumbnails", object), ("lastScreen", object)],
        ),
    ] {
        let inherited = usize::from(superclass == REFERENCE);
        file.class(class, superclass, 8 + 4 * (fields.len() + inherited), statics, fields);
        file.root(0x05, class.0, 0);
    }
}

/// The app after it has opened and closed `screens` photos, a minute apart.
pub fn dump(screens: u64) -> Vec<u8> {
    let file = HprofFile::new("1.0.3", 4, 1_750_000_000_000 + 60_000 * screens);
    let mut app = App { file, last_id: 0x12c2_0000 };
    let name = app.string(4);
    let thread = app.add(|file, id| file.instance(id, THREAD, &[Ref(name)]));
    app.file.root(0x08, thread, 8);
    let _garbage = app.bitmap(640, 480);
    let thumbnails: Vec<_> = (0..12).map(|_| app.bitmap(160, 120)).collect();
    let activities: Vec<_> = (0..screens).map(|_| app.activity()).collect();
    let last_screen = app.add(|file, id| file.instance(id, WEAK, &[Ref(activities[0])]));
    let (thumbnails, listeners) = (app.list(&thumbnails), app.list(&activities));
    app.file.instance(THE_CACHE, CACHE, &[Ref(thumbnails), Ref(last_screen)]);
    app.file.instance(THE_BUS, BUS, &[Ref(listeners)]);
    // After their instances, as Android may write them.
    add_classes(&mut app.file);
    app.file.finish()
}

#[test]
fn the_saved_dumps_are_current() {
    for (name, screens) in [("leak-before.hprof", 2), ("leak-after.hprof", 9)] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name);
        if std::env::var_os("UPDATE_FIXTURES").is_some() {
            std::fs::write(&path, dump(screens)).unwrap();
        }
        assert!(std::fs::read(path).unwrap() == dump(screens), "run with UPDATE_FIXTURES=1");
    }
}

#[test]
fn the_leak_shows_in_sizes_growth_and_path() {
    // Pixels, bitmap, view, activity, and the title with its bytes.
    const SCREEN: u64 = (12 + 1080 * 720 * 4) + 20 + 16 + 16 + 12 + (12 + 12);
    const NAME: &str = "com.example.photos.PhotoActivity";
    let [before, after] = [2, 9].map(|screens| analyse(read(&dump(screens)).unwrap()));
    assert_eq!(after.dump().warnings, [""; 0]);
    assert!(class_rows(&after).contains(&(NAME, 9, 9 * 16, 9 * SCREEN)));
    assert_eq!(after.dump().objects().len() as u64 - after.reachable_objects(), 2);

    let grown = growth(&before, &after);
    let activity = grown.iter().find(|row| row.name == NAME).unwrap();
    assert_eq!((activity.count, activity.retained_bytes), (7, 7 * SCREEN as i64));
    assert!(grown.iter().all(|row| !row.name.contains("Thumbnail")));
    assert_eq!(
        path_to_biggest(&after, NAME),
        [
            "system class: java.lang.Class<com.example.photos.EventBus>",
            "com.example.photos.EventBus.INSTANCE: com.example.photos.EventBus",
            "com.example.photos.EventBus.listeners: java.util.ArrayList",
            "java.util.ArrayList.elementData: java.lang.Object[]",
            "[0]: com.example.photos.PhotoActivity",
        ]
    );
}
