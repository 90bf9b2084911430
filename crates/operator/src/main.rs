use std::process::ExitCode;

fn main() -> ExitCode {
    azbind_operator::main()
}
