fn main() -> std::process::ExitCode {
    azbind::main()
}
