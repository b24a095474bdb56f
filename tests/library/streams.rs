//! Readers, writers and `decode_to_vec`, against `decode` and `encode`.

use std::io::{self, ErrorKind, Read, Write};

use lanecast::{Bf16, CastTo, Converter, Endian, Error, F8E4M3, F16, Rounding};

/// Moves at most 1,021 bytes at a time, and is interrupted before each go.
struct Fitful<T>(T, bool);

impl<T> Fitful<T> {
    fn allowance(&mut self, wanted: usize) -> io::Result<usize> {
        self.1 = !self.1;
        if self.1 { Err(ErrorKind::Interrupted.into()) } else { Ok(wanted.min(1021)) }
    }
}

impl Read for Fitful<&[u8]> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.allowance(buffer.len()).and_then(|len| self.0.read(&mut buffer[..len]))
    }
}

impl Write for Fitful<Vec<u8>> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.allowance(bytes.len()).and_then(|len| self.0.write(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn check<S: CastTo<D> + CastTo<S>, D: CastTo<D> + Default>(count: usize) {
    fn bytes_of<T: CastTo<T>>(values: &[T]) -> Vec<u8> {
        let mut bytes = vec![0; size_of_val(values)];
        lanecast::encode::<T, T>(values, Endian::NATIVE, &mut bytes).unwrap();
        bytes
    }
    let converter = Converter::new().with_rounding(Rounding::TowardZero);
    let mut random = fastrand::Rng::with_seed(1);
    let file = Vec::from_iter((0..count * size_of::<S>() + 5).map(|_| random.u8(..)));
    let (bytes, rest) = file.split_at(file.len() - 5);
    for order in [Endian::Big, Endian::Little] {
        let (mut want, mut got) = (vec![D::default(); count], vec![D::default(); count]);
        converter.decode::<S, D>(bytes, order, &mut want).unwrap();
        let mut reader = Fitful(&*file, false);
        converter.decode_from::<S, D>(&mut reader, order, &mut got).unwrap();
        assert!(bytes_of(&got) == bytes_of(&want) && reader.0 == rest);
        assert!(
            bytes_of(&converter.decode_to_vec::<S, D>(bytes, order).unwrap()) == bytes_of(&want)
        );

        let src = lanecast::decode_to_vec::<S, S>(bytes, order).unwrap();
        let (mut want, mut writer) = (vec![0; count * size_of::<D>()], Fitful(Vec::new(), false));
        converter.encode::<S, D>(&src, order, &mut want).unwrap();
        converter.encode_to::<S, D>(&src, order, &mut writer).unwrap();
        assert!(writer.0 == want);

        if count > 0 {
            let short = lanecast::decode_from::<S, D>(&bytes[1..], order, &mut got);
            assert_eq!(short.unwrap_err().kind(), ErrorKind::UnexpectedEof);
            let full = lanecast::encode_to::<S, D>(&src, order, &mut want[1..]);
            assert_eq!(full.unwrap_err().kind(), ErrorKind::WriteZero);
        }
    }
}

pub(crate) fn check_some_pairs(count: usize) {
    check::<f32, Bf16>(count);
    check::<F16, f64>(count);
    check::<F16, Bf16>(count);
    check::<f64, F8E4M3>(count);
    check::<f32, f32>(count);
    check::<u8, u8>(count);
    check::<i128, i128>(count);
}

#[test]
fn streams_give_what_slices_give() {
    [0, 1, 32, 33, 64, 65, 2048, 2049, 70_001].into_iter().for_each(check_some_pairs);
}

#[test]
fn an_error_passes_through_io() {
    fn words(bytes: &[u8]) -> io::Result<Vec<u16>> {
        Ok(lanecast::decode_to_vec::<u16, _>(bytes, Endian::Big)?)
    }
    let error = words(&[0; 3]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    let cause = error.downcast::<Error>().unwrap().kind();
    assert_eq!(cause, lanecast::ErrorKind::PartialElement { bytes: 3, width: 2 });
    let error = io::Error::from(lanecast::convert(&[0f32], &mut [0f64; 2]).unwrap_err());
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}
