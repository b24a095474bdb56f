//! A data logger's core: big-endian sensor frames in, compact 16-bit samples out.
#![no_std]

use lanecast::{Bf16, Endian, Error, F16};

pub const CHANNELS: usize = 25;

/// One frame as it is stored, in half the space.
pub struct Record {
    /// More digits, up to 65504.
    pub precise: [F16; CHANNELS],
    /// Fewer digits, but the range of an f32.
    pub wide: [Bf16; CHANNELS],
}

impl Record {
    /// `frame` is a status byte and then a big-endian f32 for each channel, so nothing is aligned.
    pub fn from_frame(frame: &[u8; 1 + 4 * CHANNELS]) -> Result<Self, Error> {
        let [_status, samples @ ..] = frame;
        let mut record = Self { precise: [F16::ZERO; CHANNELS], wide: [Bf16::ZERO; CHANNELS] };
        lanecast::decode::<f32, F16>(samples, Endian::Big, &mut record.precise)?;
        lanecast::decode::<f32, Bf16>(samples, Endian::Big, &mut record.wide)?;
        Ok(record)
    }
}

/// What `digests` gives on the host. The test below and the `logger` image both check it.
pub const HOST_DIGESTS: [u32; 4] = [0xE0C9_1740, 0x5FBC_ABE7, 0x04DF_9290, 0x7CA0_BA17];

/// Logs 100,000 samples from all over the f32 range. Returns FNV-1a digests of the stored f16 and
/// bf16, and of each read back as big-endian f32.
pub fn digests() -> Result<[u32; 4], Error> {
    let mut digests = [0x811C_9DC5u32; 4];
    let mut absorb = |which: usize, bytes: &[u8]| {
        for &byte in bytes {
            digests[which] = (digests[which] ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        }
    };
    let mut sample = 0u32;
    for _ in 0..100_000 / CHANNELS {
        let mut frame = [0; 1 + 4 * CHANNELS];
        for bytes in frame[1..].as_chunks_mut().0 {
            sample = sample.wrapping_add(0x9E37_79B9);
            // Every other sample has few digits, so that ties come up.
            *bytes = (if sample & 1 == 0 { sample } else { sample & !0xFFF }).to_be_bytes();
        }
        let record = Record::from_frame(&frame)?;
        record.precise.iter().for_each(|value| absorb(0, &value.to_le_bytes()));
        record.wide.iter().for_each(|value| absorb(1, &value.to_le_bytes()));

        let mut bytes = [0; 4 * CHANNELS];
        lanecast::encode::<F16, f32>(&record.precise, Endian::Big, &mut bytes)?;
        absorb(2, &bytes);
        lanecast::encode::<Bf16, f32>(&record.wide, Endian::Big, &mut bytes)?;
        absorb(3, &bytes);
    }
    Ok(digests)
}

#[test]
fn the_host_gives_the_recorded_digests() {
    assert_eq!(digests(), Ok(HOST_DIGESTS));
}
