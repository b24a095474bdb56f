//! Reads big-endian f32 from standard input and writes little-endian bf16, in constant memory.
//!
//! `cargo run --release --example stream < samples.f32be > samples.bf16`

use std::io::{self, Read, Write};

use lanecast::{Converter, Dtype, Endian, Format, Report};

const FROM: Format = Format::new(Dtype::F32, Endian::Big);
const TO: Format = Format::new(Dtype::Bf16, Endian::Little);
const BLOCK_BYTES: usize = 256 << 10;

fn main() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let (mut block, mut converted) = (Vec::new(), vec![0; BLOCK_BYTES / 2]);
    let mut losses = Report::default();
    // A pipe delivers any number of bytes at a time; `read_to_end` gathers a whole block.
    while input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
        let converted = &mut converted[..block.len() / 2];
        losses += Converter::new().transcode(&block, FROM, converted, TO)?;
        output.write_all(converted)?;
        block.clear();
    }
    output.flush()?;
    eprintln!("{losses:?}");
    Ok(())
}
