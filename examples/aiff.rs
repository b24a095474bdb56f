//! Reads an AIFF file from standard input, and prints its length and its peak level.
//!
//! `cargo run --release --example aiff < sound.aiff`

use std::io::{self, ErrorKind, Read};

use lanecast::{Endian, I24, decode_from, decode_samples};

fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

fn read_array<T: lanecast::CastTo<T> + Default, const N: usize>(
    input: impl Read,
) -> io::Result<[T; N]> {
    let mut values = [T::default(); N];
    decode_from::<T, T>(input, Endian::Big, &mut values).map(|()| values)
}

/// The samples of all channels, interleaved, from −1 up to 1.
fn read_aiff(mut input: impl Read) -> io::Result<Vec<f32>> {
    let [form, _, kind] = read_array::<u32, 3>(&mut input)?.map(u32::to_be_bytes);
    if (&form, &kind) != (b"FORM", b"AIFF") {
        return Err(invalid("this is no AIFF file"));
    }
    let (mut common, mut sound) = (Vec::new(), Vec::new());
    while common.is_empty() || sound.is_empty() {
        let [name, len] = read_array::<u32, 2>(&mut input)?;
        let mut chunk = input.by_ref().take(u64::from(len).next_multiple_of(2));
        match &name.to_be_bytes() {
            b"COMM" => _ = chunk.read_to_end(&mut common)?,
            b"SSND" => _ = chunk.read_to_end(&mut sound)?,
            _ => _ = io::copy(&mut chunk, &mut io::sink())?,
        }
    }

    let [channels, high, low, bits] = read_array::<u16, 4>(&*common)?.map(u64::from);
    let [skipped, _] = read_array::<u32, 2>(&*sound)?.map(u64::from);
    let (count, width) = (channels * (high << 16 | low), bits.div_ceil(8));
    let decode = match width {
        1 => decode_samples::<i8, f32>,
        2 => decode_samples::<i16, f32>,
        3 => decode_samples::<I24, f32>,
        4 => decode_samples::<i32, f32>,
        _ => return Err(invalid("its samples must have 1 to 32 bits")),
    };
    if 8 + skipped + count * width > sound.len() as u64 {
        return Err(invalid("its sound is cut short"));
    }
    let bytes = &sound[8 + skipped as usize..][..(count * width) as usize];
    let mut samples = vec![0.0; count as usize];
    decode(bytes, Endian::Big, 0.5f32.powi(8 * width as i32 - 1), 0.0, &mut samples)?;
    Ok(samples)
}

fn main() -> io::Result<()> {
    let samples = read_aiff(io::stdin().lock())?;
    let peak = samples.iter().fold(0f32, |peak, sample| peak.max(sample.abs()));
    println!("{} samples, peak {:.1} dBFS", samples.len(), 20.0 * peak.log10());
    Ok(())
}

#[test]
fn every_width_is_read() {
    let chunk = |name: &[u8], body: &[u8]| {
        [name, &(body.len() as u32).to_be_bytes(), body, &[0][..body.len() % 2]].concat()
    };
    for width in 1..=4 {
        let sound = [i32::MIN, 1 << 30, -1 << (32 - 8 * width)]
            .map(|x: i32| x.to_be_bytes()[..width].to_vec());
        let rate = [0x40, 0x0E, 0xAC, 0x44, 0, 0, 0, 0, 0, 0];
        let common = chunk(b"COMM", &[&[0, 1, 0, 0, 0, 3, 0, 8 * width as u8][..], &rate].concat());
        let chunks = [
            b"AIFF".into(),
            chunk(b"NAME", b"odd"),
            common,
            chunk(b"SSND", &[vec![0; 8], sound.concat()].concat()),
        ];
        let file = chunk(b"FORM", &chunks.concat());
        assert_eq!(read_aiff(&*file).unwrap(), [-1.0, 0.5, -0.5f32.powi(8 * width as i32 - 1)]);
        assert_eq!(
            read_aiff(&file[..file.len() - 2]).unwrap_err().to_string(),
            "its sound is cut short"
        );
    }
}
