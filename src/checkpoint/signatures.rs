//! Tells the containers that people keep arrays in by their first bytes.

use anyhow::{Result, bail, ensure};
use regex::bytes::RegexSetBuilder;

use crate::checkpoint::findings::Kind;

const NPY: &str = "a .npy file";
const SAFETENSORS: &str = "a safetensors file";
const TORCH: &str = "a PyTorch file";
const GGUF: &str = "a GGUF file";
const NPZ: &str = "an .npz file";
/// The formats that are read, each with its name as an argument.
const READ: [(&str, &str); 5] =
    [(NPY, "npy"), (SAFETENSORS, "safetensors"), (TORCH, "torch"), (NPZ, "npz"), (GGUF, "gguf")];

/// A pattern for the start of a file, and what the file then is. The first match counts. Each fixes
/// 32 bits or more, so that raw values do not match by chance.
const SIGNATURES: &[(&str, &str)] = &[
    (
        r"version https://git-lfs",
        "a Git LFS pointer, not the data; fetch the file with `git lfs pull`",
    ),
    (r"\x93NUMPY", NPY),
    (
        r#"(?:[^\x00\x01]..|.[^\x00].|..[^\x00])[\x00-\x05]\x00{4}\s*\{\s*(?:"[^\x00-\x1F]{6}|\}\s*$)"#,
        SAFETENSORS,
    ),
    (r"PK\x03\x04.{0,256}data\.pkl|\x80(?:[\x02\x03]|.\x95.{8})\x8A\x0A\x6C\xFC\x9C\x46", TORCH),
    (r"PK\x03\x04.{0,256}\.npy", NPZ),
    (
        r"\x80[\x04\x05]\x95.{4}\x00{4}[\x21-\x97]|\x80[\x02-\x05].*(?:numpy|torch|joblib|collections)",
        "a Python pickle that torch.save did not write; save the data as safetensors or .npy first",
    ),
    (r"PK\x03\x04", "a zip archive; unpack it first"),
    (r"GGUF", GGUF),
    (r"lmgg|fmgg|tjgg", "a GGML file, which is not read"),
    (r"\x08[\x01-\x1F]\x12[\x04-\x3F][\w.-]{4}", "an ONNX model, which is not read"),
    (r".{4}TFL3", "a TensorFlow Lite model, which is not read"),
    (r"MATLAB \d\.\d MAT", "a MATLAB file, which is not read"),
    (r"(?:.{512})?\x89HDF\r\n\x1A\n", "an HDF5 file, which is not read"),
    (r"CDF[\x01\x02\x05]", "a NetCDF file, which is not read"),
    (r"SIMPLE  =", "a FITS file, which is not read"),
    (r"#ASDF", "an ASDF file, which is not read"),
    (r"GRIB", "a GRIB file, which is not read"),
    (r"PAR1", "a Parquet file, which is not read"),
    (r"ARROW1", "an Arrow file, which is not read"),
    (r".{344}n\+1\x00|.{4}n\+2\x00", "a NIfTI image, which is not read"),
    (r"NRRD000", "an NRRD image, which is not read"),
    (r".{128}DICM", "a DICOM image, which is not read"),
    (r"II[*+]\x00|MM\x00[*+]", "a TIFF image, which is not read"),
    (r"\x76\x2F\x31\x01", "an OpenEXR image, which is not read"),
    (r"(?:RIF[FX]|RF64).{4}WAVE", "a WAV file, which is not read"),
    (r"FORM.{4}AIF[FC]", "an AIFF file, which is not read"),
    (r".{257}ustar", "a tar archive; unpack it first"),
    (r"\x1F\x8B\x08[\x00-\x1F].{4}[\x00\x02\x04][\x00-\x13\xFF]", "a gzip file; unpack it first"),
    (r"\x28\xB5\x2F\xFD", "a Zstandard file; unpack it first"),
    (r"\xFD7zXZ\x00", "an xz file; unpack it first"),
    (r"BZh\d1AY&SY", "a bzip2 file; unpack it first"),
];

/// An error that says what a file with this start is, and what to do about it.
pub(crate) fn recognise(start: &[u8], as_raw: bool) -> Result<Option<anyhow::Error>> {
    let patterns = SIGNATURES.iter().map(|(pattern, _)| format!("^(?:{pattern})"));
    let set = RegexSetBuilder::new(patterns).unicode(false).dot_matches_new_line(true).build()?;
    Ok(set.matches(start).iter().next().map(|index| {
        let what = SIGNATURES[index].1;
        let format = READ.iter().find(|(it, _)| *it == what).map(|&(_, name)| name);
        Kind::OtherFormat { format, as_raw }.because(format!("this is {what}")).into()
    }))
}

/// Names what a file is instead, if it can. For a start that is already known to be wrong.
pub(crate) fn refuse_other_format(start: &[u8]) -> Result<()> {
    ensure!(!start.is_empty(), "the file is empty");
    match (recognise(start, false)?, start) {
        (Some(error), _) => Err(error),
        (None, [0x80, 2..=5, ..]) => bail!("this seems to be a Python pickle, which is not read"),
        (None, _) => Ok(()),
    }
}
