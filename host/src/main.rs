#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod quick_start;

fn main() -> std::process::ExitCode {
    hcx::run()
}
