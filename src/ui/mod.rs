pub struct Labels {
    pub source: Option<String>,
    pub notice: Option<String>,
}
pub struct Options {
    pub ascii: bool,
    pub mouse: bool,
    pub labels: Labels,
}
pub fn restore_modes() {}
pub fn run(
    s: crate::session::Session,
    _: Options,
    _: &crossbeam_channel::Receiver<()>,
) -> anyhow::Result<Vec<crate::session::Status>> {
    Ok(s.finish())
}
