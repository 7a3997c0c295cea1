//! A process's command line, and the part of it that may leave the screen.
//!
//! Arguments hold passwords and tokens, and recordings are made to be shared. Nothing here tries to
//! recognise a secret. It keeps what says which program this is, and drops everything else.

mod interpreters;
mod titles;

use std::fs;

use super::memory_files::{MemoryFiles, NotYet};
use super::stat::Stat;
use crate::event::ProcessDetails;
use crate::event::text::lossy;

/// Where whole command lines may go. Everywhere else, a process has only its program and script.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WholeCmdlines {
    #[default]
    Nowhere,
    OnScreen,
    Everywhere,
}

pub struct Cmdline {
    /// Never empty.
    arguments: Vec<String>,
    /// The length of the program's path in the first argument. A program that sets its own title
    /// may have put anything after that.
    program_len: usize,
}

impl Cmdline {
    /// Returns `None` for a process that has no command line, or has ended.
    pub fn read(pid: i32, stat: &Stat, files: &mut MemoryFiles) -> Result<Option<Self>, NotYet> {
        let text = if stat.has_memory() { files.read(pid, stat, "cmdline")? } else { None };
        Ok(text.and_then(|text| Self::of_process(pid, &text)))
    }

    /// `bytes` is the process's `cmdline` file.
    pub fn of_process(pid: i32, bytes: &[u8]) -> Option<Self> {
        Self::parse(bytes, || {
            Some(fs::read_link(format!("/proc/{pid}/exe")).ok()?.to_str()?.into())
        })
    }

    /// `executable` gives the program's real path, which may hold spaces and other odd characters.
    fn parse(bytes: &[u8], executable: impl FnOnce() -> Option<String>) -> Option<Self> {
        let text = lossy(bytes);
        let text = Some(text.trim_end_matches('\0')).filter(|text| !text.is_empty())?;
        let arguments = Vec::from_iter(text.split('\0').map(String::from));
        let first = &arguments[0];
        let mut program_len = titles::program_len(first);
        if program_len < first.len() {
            let path = executable().filter(|path| first.starts_with(path));
            program_len = path.map_or(program_len, |path| path.len().max(program_len));
        }
        Some(Self { arguments, program_len })
    }

    fn program(&self) -> &str {
        &self.arguments[0][..self.program_len]
    }

    /// The program without its folder.
    pub fn program_name(&self) -> &str {
        self.program().rsplit('/').next().unwrap_or_default()
    }

    /// With spaces between its arguments.
    pub fn whole(&self) -> String {
        bounded(self.arguments.join(" "))
    }

    /// The program and its script, or the title in which it reports its state.
    pub fn without_arguments(&self) -> String {
        let title = &self.arguments[0][self.program_len..];
        let joined = Vec::from_iter(title.split_whitespace());
        let kept = if let Some(name) = self.program_name().strip_suffix(':') {
            titles::state(name, &joined)
        } else if title.starts_with(|it: char| !it.is_whitespace()) {
            Vec::new()
        } else if joined.is_empty() {
            let arguments = Vec::from_iter(self.arguments[1..].iter().map(String::as_str));
            interpreters::script(self.program_name(), &arguments, false)
        } else {
            interpreters::script(self.program_name(), &joined, true)
        };
        bounded([&[self.program()], &kept[..]].concat().join(" "))
    }
}

fn bounded(mut text: String) -> String {
    let ends = (0..=text.len().min(ProcessDetails::MAX_CMDLINE_BYTES)).rev();
    text.truncate(ends.into_iter().find(|&end| text.is_char_boundary(end)).unwrap_or(0));
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A bar stands for the NUL between two arguments.
    fn kept(cmdline: &str) -> String {
        let executable = || Some("/opt/My App/app".into());
        let cmdline = Cmdline::parse(cmdline.replace('|', "\0").as_bytes(), executable);
        cmdline.unwrap().without_arguments()
    }

    #[test]
    fn a_program_keeps_its_script_and_no_other_argument() {
        for (cmdline, wanted) in [
            ("/usr/bin/mysql|-uroot|--password=SECRET|", "/usr/bin/mysql"),
            ("redis-cli|SECRET", "redis-cli"),
            ("/opt/My App/app|SECRET", "/opt/My App/app"),
            ("/usr/bin/python3.11|-uB|-W|SECRET|app|SECRET", "/usr/bin/python3.11 app"),
            ("python3|my app.py|SECRET", "python3 my app.py"),
            ("python3|-um|http.server|SECRET", "python3 -m http.server"),
            ("python3|-mhttp.server|SECRET", "python3 -m http.server"),
            ("python3|-Bc|SECRET|SECRET.py", "python3"),
            ("python3|-|SECRET", "python3"),
            ("/bin/sh|-e|./backup|SECRET", "/bin/sh ./backup"),
            ("bash|-lc|SECRET", "bash"),
            ("bash|-s|SECRET", "bash"),
            ("bash|-kc|SECRET;run.sh", "bash"),
            ("bash|-eo|pipefail|backup|SECRET", "bash backup"),
            ("bash|+o|SECRET", "bash"),
            ("java|-Dkey=SECRET|-cp|SECRET|--add-opens|SECRET|a.Main|SECRET", "java a.Main"),
            ("java|-Xmx2g|-jar|shop.jar|SECRET", "java -jar shop.jar"),
            ("java|@options|SECRET", "java"),
            ("node|--key=SECRET|-r|SECRET.js|server|SECRET", "node server"),
            ("node|--key|SECRET|server.js", "node"),
            ("node|--trace-gc|server.js|SECRET", "node server.js"),
            ("node|--eval=SECRET|SECRET", "node"),
            ("deno|run|https://me:SECRET@host/a.ts", "deno"),
            ("perl|-wne|SECRET", "perl"),
            ("php8.2|-d|SECRET|-f|job.php|SECRET", "php8.2 -f job.php"),
        ] {
            assert_eq!(kept(cmdline), wanted);
        }
    }

    #[test]
    fn a_title_keeps_its_state_and_loses_the_arguments_joined_into_it() {
        for title in [
            "postgres: 15/main: postgres postgres ::1(40312) UPDATE waiting",
            "postgres: shop orders [local] idle in transaction",
            "nginx: worker process",
            "sshd: alice@pts/0",
            "php-fpm: master process",
            "com.example.shop:remote",
            "/vendor/bin/android.hardware.gps@2.0-service",
            "(sd-pam)",
            "-bash",
        ] {
            assert_eq!(kept(&format!("{title}|||SECRET")), title);
        }
        for (title, wanted) in [
            ("/opt/chrome/chrome --type=gpu --key=SECRET", "/opt/chrome/chrome"),
            ("/opt/My App/app SECRET", "/opt/My App/app"),
            ("worker SECRET", "worker"),
            ("python3 app.py SECRET", "python3 app.py"),
            ("java -Dkey=half SECRET a.Main", "java"),
            ("nginx: master process /sbin/nginx SECRET", "nginx: master process"),
            ("nginx: master process nginx SECRET", "nginx: master process"),
            ("sshd: /usr/sbin/sshd -o SECRET [listener]", "sshd: /usr/sbin/sshd"),
            ("shop: worker --key SECRET", "shop: worker"),
            ("shop: worker key=SECRET", "shop: worker"),
            ("shop: worker (amqp://SECRET)", "shop: worker"),
            ("shop: worker me:SECRET@db", "shop: worker"),
            ("gunicorn: master [shop:make(\"SECRET\")]", "gunicorn: master"),
            ("tool: login alice SECRET", "tool:"),
            ("db: SECRET [local] UPDATE waiting", "db: UPDATE waiting"),
            ("postgres: shop --password SECRET", "postgres: shop"),
            ("worker[--password=SECRET]", "worker"),
            ("redis://:SECRET@host worker", "redis"),
            ("login:SECRET", "login"),
            ("php|--|SECRET", "php"),
        ] {
            assert_eq!(kept(title), wanted);
        }
    }

    #[test]
    fn a_main_class_is_found_after_a_class_path_of_any_length() {
        assert_eq!(kept(&format!("java|-cp|{}|a.Main", "é.jar:".repeat(5000))), "java a.Main");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn nothing_after_a_script_is_kept(
            program in "python3|bash|java|node|perl|ruby|php|curl",
            options in prop::collection::vec("--?[a-zA-Zé=]{0,3}", 0..4),
            separator in "[| ]",
        ) {
            // The first of the two may be an option's value.
            let words = [vec![program], options, ["a", "b", "SECRET"].map(String::from).into()];
            prop_assert!(!kept(&words.concat().join(&separator)).contains("SECRET"));
        }
    }
}
