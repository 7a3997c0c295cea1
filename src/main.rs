fn main() -> std::process::ExitCode {
    tracetop::run()
}
