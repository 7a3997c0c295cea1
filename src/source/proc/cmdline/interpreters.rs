//! Finds the script, module or main class among an interpreter's arguments.
//!
//! An option may take the next argument as its value, and that value may be a secret. So an argument
//! is taken for the script only when every option before it is understood. After an option that is
//! not, it must also have one of the language's file extensions.

/// How one interpreter reads its arguments. Each list is separated by spaces.
struct Grammar {
    /// The names of its program, without a version number.
    programs: &'static str,
    extensions: &'static str,
    /// The options and subcommands that take no value.
    plain: &'static str,
    /// The options that take a value, which is the next argument unless it is attached.
    with_value: &'static str,
    /// The options whose value is what the interpreter runs, such as a module or an archive.
    with_target: &'static str,
    /// The options that supply the code themselves, so that there is no script.
    with_code: &'static str,
    single_dash: SingleDash,
}

/// What an argument such as `-abc` is.
#[derive(PartialEq, Eq)]
enum SingleDash {
    /// Several options of one letter each.
    Letters,
    /// One option. Unless it is listed, it holds its own value, as `-Xmx2g` does.
    Word,
}

const NO_OPTIONS: Grammar = Grammar {
    programs: "",
    extensions: "",
    plain: "",
    with_value: "",
    with_target: "",
    with_code: "",
    single_dash: SingleDash::Letters,
};

const GRAMMARS: &[Grammar] = &[
    Grammar {
        programs: "python pypy platform-python",
        extensions: "py pyc pyz",
        plain: "-b -B -d -E -i -I -O -P -q -R -s -S -t -u -v -x",
        with_value: "-W -X --check-hash-based-pycs",
        with_target: "-m",
        with_code: "-c",
        ..NO_OPTIONS
    },
    Grammar {
        programs: "sh ash bash dash ksh mksh zsh",
        extensions: "sh bash",
        plain: "-a -b -e -f -h -i -l -m -n -p -u -v -x -E --login --noprofile --norc --posix",
        with_value: "-o -O --rcfile --init-file",
        with_code: "-c -s",
        ..NO_OPTIONS
    },
    Grammar {
        programs: "java",
        extensions: "jar java",
        plain: "--enable-preview --show-version",
        with_value: "-cp -classpath --class-path -p --module-path --upgrade-module-path \
            --add-modules --limit-modules --add-exports --add-opens --add-reads --patch-module \
            --enable-native-access --source",
        with_target: "-jar -m --module",
        single_dash: SingleDash::Word,
        ..NO_OPTIONS
    },
    Grammar {
        programs: "node nodejs bun deno",
        extensions: "js mjs cjs ts",
        plain: "run -A --inspect --expose-gc --enable-source-maps --no-warnings --perf-basic-prof",
        with_value: "-r --require --import --loader",
        with_code: "eval -e -p --eval --print",
        ..NO_OPTIONS
    },
    Grammar {
        programs: "perl",
        extensions: "pl",
        plain: "-a -l -n -p -s -t -T -w -W -X",
        with_value: "-I -m -M",
        with_code: "-e -E",
        ..NO_OPTIONS
    },
    Grammar {
        programs: "ruby",
        extensions: "rb",
        plain: "-a -d -l -n -p -s -S -v -w --jit --yjit",
        with_value: "-C -E -I -r",
        with_code: "-e",
        ..NO_OPTIONS
    },
    Grammar {
        programs: "php",
        extensions: "php phar",
        plain: "-n -q",
        with_value: "-c -d -t -z",
        with_target: "-f",
        with_code: "-r -B -R -E -S --",
        ..NO_OPTIONS
    },
    Grammar {
        programs: "lua luajit",
        extensions: "lua",
        with_value: "-l",
        with_code: "-e",
        ..NO_OPTIONS
    },
    Grammar { programs: "dotnet mono", extensions: "dll exe", plain: "exec", ..NO_OPTIONS },
    Grammar { programs: "Rscript", extensions: "R r", with_code: "-e", ..NO_OPTIONS },
    Grammar { programs: "tclsh wish expect", extensions: "tcl exp", with_code: "-c", ..NO_OPTIONS },
];

/// What one argument does.
enum Role<'a> {
    /// It is complete in itself.
    Complete,
    /// The next argument is its value.
    TakesValue,
    /// This option names what runs: in the attached text, or else in the next argument.
    Target { option: &'static str, attached: &'a str },
    /// The program has no script.
    Code,
    /// The next argument may or may not be its value.
    Unknown,
    /// It is no option.
    Operand,
}

fn find_in(list: &'static str, word: &str) -> Option<&'static str> {
    list.split_ascii_whitespace().find(|listed| *listed == word)
}

impl Grammar {
    fn role<'a>(&self, argument: &'a str) -> Role<'a> {
        if let Some(role) = self.listed_role(argument, "") {
            return role;
        }
        match argument.as_bytes() {
            // The script comes from standard input.
            b"-" => Role::Code,
            b"--" => Role::Complete,
            [b'-', b'-', ..] => match argument.split_once('=') {
                Some((option, value)) => self.listed_role(option, value).unwrap_or(Role::Complete),
                None => Role::Unknown,
            },
            [b'-', ..] if self.single_dash == SingleDash::Word => Role::Complete,
            [b'-', ..] => self.role_of_letters(&argument[1..]),
            // A shell's `+o` takes a value, and a JVM's `@file` may hold the main class.
            [b'+' | b'@', ..] => Role::Unknown,
            _ => Role::Operand,
        }
    }

    fn role_of_letters<'a>(&self, letters: &'a str) -> Role<'a> {
        let mut role = Role::Complete;
        for (at, letter) in letters.char_indices() {
            let attached = &letters[at + letter.len_utf8()..];
            match (self.listed_role(&format!("-{letter}"), attached), &role) {
                (Some(Role::Code), _) => return Role::Code,
                // The letters after an unknown one may be its value, or further options.
                (None, _) | (_, Role::Unknown) => role = Role::Unknown,
                _ if find_in(self.plain, &format!("-{letter}")).is_some() => {}
                (Some(with_value), _) => return with_value,
            }
        }
        role
    }

    fn listed_role<'a>(&self, option: &str, attached: &'a str) -> Option<Role<'a>> {
        let with_value = if attached.is_empty() { Role::TakesValue } else { Role::Complete };
        let target = |option| Role::Target { option, attached };
        (find_in(self.plain, option).map(|_| Role::Complete))
            .or(find_in(self.with_value, option).map(|_| with_value))
            .or(find_in(self.with_target, option).map(target))
            .or(find_in(self.with_code, option).map(|_| Role::Code))
    }

    fn is_file_name(&self, word: &str) -> bool {
        let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
        find_in(self.extensions, extension).is_some() && !word.contains([' ', '='])
    }
}

/// Returns the words that say what `program` runs, such as `app.py` or `-m http.server`. There are
/// none if it is no interpreter, or if they can't be told from its other arguments.
///
/// `are_joined` says that the arguments were split at spaces, so that one may have become several.
pub fn script<'a>(program: &str, arguments: &[&'a str], are_joined: bool) -> Vec<&'a str> {
    let name = program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let Some(grammar) = GRAMMARS.iter().find(|it| find_in(it.programs, name).is_some()) else {
        return Vec::new();
    };
    // A script's URL may hold a password.
    let is_name = |word: &&str| !word.is_empty() && !word.contains("://");
    let mut is_in_doubt = false;
    let mut arguments = arguments.iter().copied();
    while let Some(argument) = arguments.next() {
        match grammar.role(argument) {
            Role::Complete => is_in_doubt |= are_joined,
            Role::TakesValue => {
                arguments.next();
                is_in_doubt |= are_joined;
            }
            Role::Unknown => is_in_doubt = true,
            Role::Code => break,
            Role::Target { option, attached } => {
                let target =
                    Some(attached).filter(|it| !it.is_empty()).or_else(|| arguments.next());
                return target.filter(is_name).map_or(Vec::new(), |target| vec![option, target]);
            }
            Role::Operand => {
                let is_script = !is_in_doubt || grammar.is_file_name(argument);
                return Vec::from_iter(Some(argument).filter(is_name).filter(|_| is_script));
            }
        }
    }
    Vec::new()
}
