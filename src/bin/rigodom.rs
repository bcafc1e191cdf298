//! The `rigodom` command.

fn main() -> std::process::ExitCode {
    rigodom::cli::main()
}
