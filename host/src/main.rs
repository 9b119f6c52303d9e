fn main() -> std::process::ExitCode {
    hcx::run()
}
