//! The titles that programs write over their own command lines.
//!
//! By convention a title is the program's name, a colon, and its state in words. But a program may put
//! anything there, its arguments too. So only words that are known to report a state are kept.

/// The programs whose titles name their client. They don't repeat their arguments among those words.
const NAME_THEIR_CLIENT: [&str; 4] = ["postgres", "postmaster", "sshd", "sshd-session"];

/// Any program's title keeps these, in upper or lower case.
const STATE_WORDS: &str = "main master parent child worker process manager monitor scheduler pool cache \
    loader writer listener server client is idle in transaction active busy running waiting sleeping \
    accepting connections reading writing starting stopping shutting down select insert update delete commit";

/// Returns the length of the program's path or name at the start of the first argument.
pub fn program_len(first: &str) -> usize {
    let is_of_name = |it: char| it.is_alphanumeric() || "/._-+~@".contains(it);
    let end_of_name = |from: usize| {
        first[from..].find(|it| !is_of_name(it)).map_or(first.len(), |len| from + len)
    };
    // systemd puts the names of its helpers in brackets.
    let has_bracket = first.starts_with(['(', '[']);
    let end = end_of_name(usize::from(has_bracket));
    let (name, rest) = first.split_at(end);
    match rest.split(char::is_whitespace).next().unwrap_or_default() {
        ":" => end + 1,
        ")" | "]" if has_bracket => end + 1,
        // An Android app's further processes have names such as `com.example.shop:remote`.
        word if word.starts_with(':') && name.contains('.') && !name.contains(['/', '@']) => {
            let end_of_suffix = end_of_name(end + 1);
            let is_plain = end_of_suffix == first.len() && !rest.contains(['/', '@']);
            if is_plain { end_of_suffix } else { end }
        }
        _ => end,
    }
}

/// Returns the words to keep of those that follow `program` and its colon.
pub fn state<'a>(program: &str, words: &[&'a str]) -> Vec<&'a str> {
    let is_state =
        |word: &&str| STATE_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word));
    let before_options = words.iter().copied().take_while(|word| !word.starts_with('-'));
    if !NAME_THEIR_CLIENT.contains(&program) {
        return before_options.filter(is_state).collect();
    }
    // sshd's listener gives the path that it was started by, and then its arguments.
    let mut follows_path = false;
    let is_of_client = |word: &&str| {
        let is_plain = word.chars().all(|it| it.is_alphanumeric() || "/._-@:,()[]".contains(it));
        is_plain
            && !word.contains("://")
            && !std::mem::replace(&mut follows_path, word.starts_with('/'))
    };
    before_options.take_while(is_of_client).collect()
}
