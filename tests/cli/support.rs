use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{MAIN_SEPARATOR, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const PROGRAM: &str = env!("CARGO_BIN_EXE_lanecast");

/// The words that start the command. Under an emulator, `LANECAST_RUNNER` holds the first of them.
fn program() -> Vec<String> {
    let runner = std::env::var("LANECAST_RUNNER").unwrap_or_default();
    runner.split_whitespace().chain([PROGRAM]).map(String::from).collect()
}

/// A folder to run the command in.
pub(crate) struct Scratch(tempfile::TempDir);

pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Run {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub(crate) fn warnings(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix("warning: ")).collect()
    }

    /// There is one warning, and it has all these parts.
    #[track_caller]
    pub(crate) fn assert_warned(&self, parts: &[&str]) {
        let [warning] = self.warnings()[..] else { panic!("not one warning: {}", self.stderr) };
        assert!(parts.iter().all(|part| warning.contains(part)), "no {parts:?} in {warning}");
    }

    #[track_caller]
    pub(crate) fn assert_no_warning(&self) {
        assert_eq!(self.warnings(), [""; 0]);
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, status: i32, cause: &str) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(cause), "no {cause:?} in {:?}", self.stderr);
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
    }
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write(name, content);
        scratch
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// On Windows the link is a copy, since only an administrator may make a real one.
    pub(crate) fn link(&self, target: &str, name: &str) {
        let link = self.path(name);
        #[cfg(unix)]
        std::os::unix::fs::symlink(target, link).unwrap();
        #[cfg(windows)]
        fs::copy(link.with_file_name(target), link).unwrap();
    }

    pub(crate) fn remove(&self, folder: &str) {
        fs::remove_dir_all(self.path(folder)).unwrap();
    }

    /// Every file under a folder, by its path within it.
    pub(crate) fn files_in(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = walkdir::WalkDir::new(self.path(folder)).into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| {
            let name = entry.path().strip_prefix(self.path(folder)).unwrap();
            (
                name.display().to_string().replace(MAIN_SEPARATOR, "/"),
                fs::read(entry.path()).unwrap(),
            )
        });
        files.collect()
    }

    /// `arguments` are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let program = program();
        let mut command = Command::new(&program[0]);
        command.args(&program[1..]);
        command.args(arguments.split(' ')).current_dir(&self.0).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `$0` in `script` is the command.
    #[cfg(unix)]
    pub(crate) fn shell(&self, script: &str) -> Run {
        Command::new("sh")
            .args(["-c", script, &program().join(" ")])
            .current_dir(&self.0)
            .output()
            .unwrap()
            .into()
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.command(arguments).output().unwrap().into()
    }

    /// `input` arrives on standard input in odd pieces, so that reads end within values.
    pub(crate) fn piped(&self, arguments: &str, input: &[u8]) -> Run {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        let (start, rest) = input.split_at(input.len().min(3));
        let mut parts = [start].into_iter().chain(rest.chunks(1021));
        std::thread::scope(|scope| {
            // A refusal closes the pipe early.
            scope.spawn(move || parts.try_for_each(|part| pipe.write_all(part)));
            child.wait_with_output().unwrap().into()
        })
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, arguments: &str) -> Run {
        let run = self.run(arguments);
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        run
    }

    /// With one line that names the cause, and nothing left behind.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str, status: i32, cause: &str) {
        let before = self.names();
        self.run(arguments).assert_failed(status, cause);
        assert_eq!(self.names(), before);
    }
}

pub(crate) fn singles(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub(crate) fn halves(bits: &[u16]) -> Vec<u8> {
    bits.iter().flat_map(|bits| bits.to_le_bytes()).collect()
}

pub(crate) fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// A safetensors file with an unpadded header, from each tensor's name, type, shape and bytes.
pub(crate) fn model(tensors: &[(&str, &str, &[u64], &[u8])]) -> Vec<u8> {
    let (mut header, mut data) = (json!({"__metadata__": {"z": "1", "a": "é\n"}}), Vec::new());
    for &(name, dtype, shape, bytes) in tensors {
        header[name] = json!({"dtype": dtype, "shape": shape, "data_offsets": [data.len(), data.len() + bytes.len()]});
        data.extend(bytes);
    }
    with_header(&header.to_string(), &data)
}

/// A safetensors file of tensors that hold f32 vectors.
pub(crate) fn vectors(tensors: &[(&str, &[f32])]) -> Vec<u8> {
    let parts = Vec::from_iter(
        tensors.iter().map(|(name, values)| (*name, [values.len() as u64], singles(values))),
    );
    model(&Vec::from_iter(
        parts.iter().map(|(name, shape, bytes)| (*name, "F32", &shape[..], &bytes[..])),
    ))
}

/// A safetensors file from a list such as `"a:F32 b:U8"`. Each tensor is a 2 by 2 matrix of bytes 0x3C.
pub(crate) fn matrices(list: &str) -> Vec<u8> {
    let entries = list.split_whitespace().map(|entry| {
        let (name, dtype) = entry.rsplit_once(':').unwrap();
        let bits = serde_json::from_value::<safetensors::Dtype>(dtype.into()).unwrap().bitsize();
        (name, dtype, &[2, 2][..], &[0x3C; 32][..bits / 2])
    });
    model(&entries.collect::<Vec<_>>())
}

/// A tensor's type and bytes, as the safetensors crate reads them.
pub(crate) fn tensor(file: &[u8], name: &str) -> (String, Vec<u8>) {
    let view = safetensors::SafeTensors::deserialize(file).unwrap().tensor(name).unwrap();
    (view.dtype().to_string(), view.data().to_vec())
}

pub(crate) fn npy_with_header(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let len = (header.len() as u32).to_le_bytes();
    [
        b"\x93NUMPY",
        &[version, 0][..],
        &len[..if version == 1 { 2 } else { 4 }],
        header.as_bytes(),
        data,
    ]
    .concat()
}

/// As NumPy writes it.
pub(crate) fn npy(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let dict =
        format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    npy_with_header(1, &format!("{dict:117}\n"), data)
}
