use std::process::ExitCode;

/// The caches are many short texts, for each of which glibc would take at least 32 bytes.
#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    azbind_operator::main()
}
