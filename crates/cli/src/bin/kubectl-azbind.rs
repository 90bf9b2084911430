//! The name under which kubectl finds the plugin.

fn main() -> std::process::ExitCode {
    azbind::main()
}
