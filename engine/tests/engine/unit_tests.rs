//! The library's private modules that have unit tests. They import nothing else of it, so their
//! tests run here, and the library is not compiled a second time.

#[allow(dead_code, reason = "its tests attach nothing")]
#[path = "../../src/attached/attachment.rs"]
mod attachment;
#[allow(dead_code, reason = "its tests do not read this machine's memory")]
#[path = "../../src/memory/machine.rs"]
mod machine;
#[path = "../../src/memory/pool.rs"]
mod pool;
#[path = "../../src/statement/text.rs"]
mod text;
