//! The command line.

use std::fmt;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Args, CommandFactory, Parser};
use clap_complete::Shell;
use globset::Glob;

use crate::checkpoint::block::Block;
use crate::checkpoint::container::Container;
use crate::checkpoint::container::gguf::GgmlType;
use crate::checkpoint::families::mixes::{MIXES, Mix};
use crate::checkpoint::findings::Allowed;
use crate::checkpoint::layouts::{SCHEMES, Scheme};
use crate::checkpoint::write::part::Part;
use crate::cli::names::{
    DTYPES, ENDIANS, HALF_DTYPES, MODEL_DTYPES, NAN_POLICIES, OneOf, ROUNDINGS, SCALE_RULES, named,
};
use crate::{Backend, Code, Converter, Dtype, Endian, Error, NanPolicy, Rounding, ScaleRule, ggml};

const EXAMPLES: &str = "Examples:
  lanecast inspect model/
  lanecast convert model/ model-bf16/ --to bf16
  lanecast dequantize model-fp8/ model-bf16/
  lanecast quantize model/ model-int8/ --scheme int8
  lanecast diff model/ model-bf16/";
const CONVERT_EXAMPLES: &str = "Examples:
  lanecast convert model.safetensors small.safetensors --to f16 --dry-run
  lanecast convert last.ckpt model.safetensors
  lanecast convert model/ model-bf16/ --to bf16 --keep '*norm*' --exclude '*.md'
  cat trace.bin | lanecast convert - - --from f32 --input-endian big --to bf16 > trace.bf16";
const DEQUANTIZE_EXAMPLES: &str = "Examples:
  lanecast dequantize model-fp8/ model-bf16/
  lanecast dequantize model-gptq/ model-f32/ --to f32
  lanecast dequantize model-q4_k_m.gguf model-f16.gguf
  lanecast dequantize fp8.safetensors f16.safetensors --to f16 --block 128x128";
const QUANTIZE_EXAMPLES: &str = "Examples:
  lanecast quantize model/ model-int8/ --scheme int8
  lanecast quantize model-f16.gguf model-q4_k_m.gguf --scheme q4_k_m
  lanecast quantize whisper/ small/ --scheme int8 --all-linear --to f16
  lanecast quantize model-fp8/ model-int4/ --scheme int4 --group 128 --keep '*.layers.0.*'";
const SWAP_EXAMPLES: &str = "Examples:
  lanecast swap big-endian.npy native.npy
  lanecast swap samples.raw swapped.raw --width 3";
const INSPECT_EXAMPLES: &str = "Examples:
  lanecast inspect model/
  lanecast inspect model.safetensors --tensors";
const DIFF_EXAMPLES: &str = "Examples:
  lanecast diff model/ model-bf16/ --tolerance 0.01
  lanecast diff trace.bin trace.bf16 --from f32,bf16";
const BENCH_EXAMPLES: &str = "Examples:
  lanecast bench --chart speed.svg
  lanecast bench --only 'ggml*' --values 65536";
const COMPLETIONS_EXAMPLES: &str = "Examples:
  source <(lanecast completions bash)
  lanecast completions fish > ~/.config/fish/completions/lanecast.fish";

/// Converts tensor files between f64, f32, f16, bf16 and 8-bit floats, quantises and dequantises models, and swaps byte order.
#[derive(Parser)]
#[command(name = "lanecast", version, after_help = EXAMPLES)]
pub(crate) enum Command {
    /// Convert the floats of a model, an array or raw data, or turn a PyTorch file or .npz into safetensors
    #[command(after_help = CONVERT_EXAMPLES)]
    Convert(ConvertArgs),
    /// Turn a quantised model into plain floats: FP8, FP4, integers, GPTQ, AWQ, bitsandbytes or GGUF
    #[command(after_help = DEQUANTIZE_EXAMPLES)]
    Dequantize(DequantizeArgs),
    /// Shrink a model folder for transformers and vLLM, or a GGUF for llama.cpp
    #[command(after_help = QUANTIZE_EXAMPLES)]
    Quantize(QuantizeArgs),
    /// Reverse the byte order of a .npy file, a GGUF or of raw data
    #[command(after_help = SWAP_EXAMPLES)]
    Swap(SwapArgs),
    /// Show the types and the quantisation of a model, and what f16 would lose
    #[command(after_help = INSPECT_EXAMPLES)]
    Inspect(InspectArgs),
    /// Compare the values of two models, across types and shards
    #[command(after_help = DIFF_EXAMPLES)]
    Diff(DiffArgs),
    /// Show this CPU's features, its backends and the one chosen
    Info,
    /// Compare every backend with the scalar reference on this machine
    Verify {
        /// Also try all 2^32 values of f32, which takes a minute or two
        #[arg(long)]
        exhaustive: bool,
    },
    /// Time every backend beside memcpy, in about fifteen seconds
    #[command(after_help = BENCH_EXAMPLES)]
    Bench(BenchArgs),
    /// Print a script that makes a shell complete this command
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
}

impl Command {
    /// The grammar, in which every name of a value may have any letter case.
    pub(crate) fn grammar() -> clap::Command {
        Self::command().mut_subcommands(|command| {
            command.mut_args(|arg| {
                let takes_values = arg.get_action().takes_values();
                arg.ignore_case(takes_values)
            })
        })
    }
}

fn file_format() -> impl TypedValueParser<Value = Container> {
    named([
        (PossibleValue::new("raw"), Container::Raw),
        (PossibleValue::new("npy"), Container::Npy),
        (PossibleValue::new("safetensors").alias("sft"), Container::Safetensors),
        (PossibleValue::new("gguf"), Container::Gguf),
        (PossibleValue::new("torch"), Container::Archive),
        (PossibleValue::new("npz"), Container::Archive),
    ])
}

#[derive(Args, Clone, Default)]
pub(crate) struct InputArgs {
    /// What to read: a model folder, safetensors, GGUF, a PyTorch file, .npz, .npy or raw data; - is standard input
    #[arg(id = "input", value_name = "IN")]
    pub(crate) path: PathBuf,
    /// The format of IN, whatever its name and its first bytes suggest
    #[arg(long, value_parser = file_format())]
    pub(crate) format: Option<Container>,
    /// The type of raw data, or of a .npy file that holds bf16 or an 8-bit float
    #[arg(long, value_name = "TYPE", value_parser = OneOf(DTYPES))]
    pub(crate) from: Option<Dtype>,
    /// The byte order of raw data [default: little]
    #[arg(long, value_name = "ORDER", value_parser = named(ENDIANS))]
    pub(crate) input_endian: Option<Endian>,
    #[command(flatten)]
    pub(crate) part: PartArgs,
    /// It can only be a model, whatever its name is.
    #[arg(skip)]
    pub(crate) is_model: bool,
}

/// Which part of an input counts.
#[derive(Args, Clone, Default)]
pub(crate) struct PartArgs {
    /// Leave out a folder's files and subfolders whose path or name matches; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) exclude: Vec<Glob>,
    /// The entry of a PyTorch file that holds the weights, or '' for all [default: a usual one, such as state_dict]
    #[arg(long, value_name = "NAME")]
    pub(crate) key: Option<String>,
}

#[derive(Args)]
pub(crate) struct OutputArgs {
    /// What to write, whose extension tells its format; for a single file, - is standard output
    #[arg(id = "output", value_name = "OUT")]
    pub(crate) path: PathBuf,
    /// Replace OUT if it is a file or an empty folder
    #[arg(long)]
    pub(crate) force: bool,
    /// Print only warnings and errors
    #[arg(long, short)]
    pub(crate) quiet: bool,
    /// How many threads do the work [default: one on each core]
    #[arg(long, value_name = "N")]
    pub(crate) threads: Option<NonZeroUsize>,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// Copy a folder's files and subfolders whose path or name matches unchanged; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) keep_file: Vec<Glob>,
    /// Cut or join the weights of a folder or a GGUF into shards of at most this size, such as 5GB or 500MiB
    #[arg(long, value_name = "SIZE", value_parser = shard_size)]
    pub(crate) max_shard_size: Option<NonZeroU64>,
    /// Turn overflows and infinities into the largest finite value, instead of refusing
    #[arg(long)]
    saturate: bool,
    /// Write infinities and tensors that have become zeros, instead of refusing
    #[arg(long)]
    allow_overflow: bool,
    /// Give the summary and the warnings, but write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Also print the summary as JSON on standard output
    #[arg(long)]
    pub(crate) json: bool,
    /// Write only the Kth of N shares of a folder's files
    #[arg(long, value_name = "K/N")]
    pub(crate) part: Option<Part>,
    /// Use this backend instead of the best one; `lanecast info` lists them
    #[arg(long, value_name = "NAME", value_parser = backend)]
    backend: Option<Backend>,
}

fn shard_size(text: &str) -> Result<NonZeroU64, &'static str> {
    let bytes = parse_size::parse_size(text).ok().and_then(NonZeroU64::new);
    bytes.ok_or("it must be a size above 0, such as 5GB or 500MiB")
}

fn backend(name: &str) -> Result<Backend, Error> {
    name.to_ascii_lowercase().parse()
}

impl RunArgs {
    pub(crate) fn backend(&self) -> Backend {
        self.backend.unwrap_or_else(Backend::best)
    }

    pub(crate) fn converter(&self) -> Converter {
        Converter::new().with_backend(self.backend()).with_overflow(self.allowed().on_overflow())
    }

    pub(crate) fn allowed(&self) -> Allowed {
        Allowed { saturation: self.saturate, overflow: self.allow_overflow, ..Allowed::default() }
    }
}

#[derive(Args)]
pub(crate) struct ConvertArgs {
    /// The type to convert to; without it, only the format or the shards change
    #[arg(long, value_name = "TYPE", value_parser = OneOf(DTYPES))]
    pub(crate) to: Option<Dtype>,
    /// Leave tensors whose whole name matches as they are, such as '*norm*'; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) keep: Vec<Glob>,
    /// Leave tensors of this type as they are; can be repeated
    #[arg(long, value_name = "TYPE", value_parser = OneOf(DTYPES))]
    pub(crate) keep_type: Vec<Dtype>,
    /// Also convert what stays wide by default: a few f32 tensors among 16 bits, and under 8 bits all but matrices
    #[arg(long)]
    pub(crate) convert_all: bool,
    /// Refuse every overflow, even in a mask or with --saturate
    #[arg(long)]
    pub(crate) strict: bool,
    #[command(flatten)]
    pub(crate) input: InputArgs,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
    #[command(flatten)]
    pub(crate) run: RunArgs,
    /// The byte order to write raw data or a .npy file in
    #[arg(long, value_name = "ORDER", default_value = "little", value_parser = named(ENDIANS))]
    pub(crate) output_endian: Endian,
    /// How to round
    #[arg(long, default_value = "nearest-even", value_parser = OneOf(ROUNDINGS))]
    pub(crate) rounding: Rounding,
    // Every subcommand that reads a model takes it, though this one copies quantised weights.
    #[arg(long, hide = true)]
    assume_layout: bool,
    /// Which NaNs to write
    #[arg(long, value_name = "POLICY", default_value = "propagate", value_parser = OneOf(NAN_POLICIES))]
    nan: NanPolicy,
}

impl ConvertArgs {
    pub(crate) fn converter(&self) -> Converter {
        self.run.converter().with_rounding(self.rounding).with_nan(self.nan)
    }
}

#[derive(Args)]
pub(crate) struct ModelArgs {
    /// The model to read
    #[arg(id = "input", value_name = "IN")]
    path: PathBuf,
    #[command(flatten)]
    part: PartArgs,
}

impl From<&ModelArgs> for InputArgs {
    fn from(ModelArgs { path, part }: &ModelArgs) -> Self {
        Self { path: path.clone(), part: part.clone(), is_model: true, ..Self::default() }
    }
}

#[derive(Args)]
pub(crate) struct LayoutArgs {
    /// The rows and the columns that share a scale in a quantised input, where no config says so
    #[arg(long, value_name = "RxC")]
    pub(crate) block: Option<Block>,
    /// Read a doubtful layout as the usual one, instead of refusing
    #[arg(long)]
    pub(crate) assume_layout: bool,
}

impl LayoutArgs {
    /// What a subcommand that writes nothing can bear.
    pub(crate) fn for_looking(&self) -> Allowed {
        Allowed { missing_shards: true, assumed_layout: self.assume_layout, ..Allowed::default() }
    }
}

#[derive(Args)]
pub(crate) struct DequantizeArgs {
    /// The type of the dequantised weights [default: the config's, or else that of 16-bit scales, or else bf16; f16 for a GGUF]
    #[arg(long, value_name = "TYPE", value_parser = OneOf(MODEL_DTYPES))]
    pub(crate) to: Option<Dtype>,
    /// Leave each expert in tensors of its own, even where transformers reads them only stacked
    #[arg(long)]
    pub(crate) for_server: bool,
    #[command(flatten)]
    pub(crate) layout: LayoutArgs,
    /// Leave weights whose whole name, or module's, matches quantised; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) keep: Vec<Glob>,
    /// Refuse every overflow, even with --saturate
    #[arg(long)]
    pub(crate) strict: bool,
    #[command(flatten)]
    pub(crate) input: ModelArgs,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
    #[command(flatten)]
    pub(crate) run: RunArgs,
}

#[derive(Args)]
pub(crate) struct QuantizeArgs {
    /// For a folder, int8 stays closest to the original and nvfp4 is the best with 4 bits; for a GGUF, q4_k_m is the usual choice
    #[arg(long, value_parser = any_scheme())]
    pub(crate) scheme: AnyScheme,
    /// For a GGUF, what llama-imatrix has measured [default: an estimate from the weights]
    #[arg(long, value_name = "FILE")]
    pub(crate) imatrix: Option<PathBuf>,
    /// For a GGUF, give the weights whose whole name, or module's, matches this type, such as '*.attn_v=q6_k'; can be repeated
    #[arg(long, value_name = "GLOB=TYPE", value_parser = tensor_type)]
    pub(crate) tensor_type: Vec<(Glob, GgmlType)>,
    /// How many values of a row share a scale in int4 [default: 32]
    #[arg(long, value_name = "N", value_parser = named([("32", 32u64), ("64", 64), ("128", 128)]))]
    group: Option<u64>,
    /// Take each scale from its block's largest value, or search for a better one [default: search for int4 and nvfp4]
    #[arg(long, value_name = "RULE", value_parser = named(SCALE_RULES))]
    scale_rule: Option<ScaleRule>,
    /// Also quantise the linear layers of BERT, T5, BART, Whisper, ViT, CLIP and their kin
    #[arg(long)]
    pub(crate) all_linear: bool,
    /// Convert the tensors that are not quantised to this type
    #[arg(long, value_name = "TYPE", value_parser = OneOf(HALF_DTYPES))]
    pub(crate) to: Option<Dtype>,
    /// Do not convert tensors of this type; can be repeated
    #[arg(long, value_name = "TYPE", value_parser = OneOf(DTYPES), requires = "to")]
    pub(crate) keep_type: Vec<Dtype>,
    /// Also convert the few f32 tensors of a 16-bit model, which stay wide by default
    #[arg(long, requires = "to")]
    pub(crate) convert_all: bool,
    /// Write a model that only vLLM and SGLang load, instead of refusing
    #[arg(long)]
    pub(crate) for_server: bool,
    /// Also quantise the weights whose whole name, or module's, matches; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) include: Vec<Glob>,
    /// Do not quantise the weights whose whole name, or module's, matches; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) keep: Vec<Glob>,
    #[command(flatten)]
    pub(crate) layout: LayoutArgs,
    #[command(flatten)]
    pub(crate) input: ModelArgs,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
    #[command(flatten)]
    pub(crate) run: RunArgs,
}

#[derive(Clone, Copy)]
pub(crate) enum AnyScheme {
    ForFolder(&'static Scheme),
    ForGguf(&'static Mix),
}

fn any_scheme() -> impl TypedValueParser<Value = AnyScheme> {
    let mixes = MIXES.iter().map(|mix| (mix.name, AnyScheme::ForGguf(mix)));
    named(
        SCHEMES.map(|scheme| (scheme.name, AnyScheme::ForFolder(scheme))).into_iter().chain(mixes),
    )
}

fn tensor_type(text: &str) -> Result<(Glob, GgmlType), String> {
    let (glob, name) =
        text.rsplit_once('=').ok_or("it must be GLOB=TYPE, such as '*.attn_v=q6_k'")?;
    let is_written = |kind: &GgmlType| match *kind {
        GgmlType::Blocks(block_type) => {
            ggml::quantize::<f32>(&[], block_type, None, &mut [0u8; 0]).is_ok()
        }
        _ => {
            kind.storage(Endian::Little).dtype().is_some_and(|dtype| MODEL_DTYPES.contains(&dtype))
        }
    };
    let kind = GgmlType::from_name(name).filter(is_written);
    let kind = kind.ok_or("the type must be q4_0, q4_1, q5_0, q5_1, q8_0, q2_k to q6_k, iq4_nl, iq4_xs, f16, bf16 or f32")?;
    Ok((Glob::new(glob).map_err(|error| error.to_string())?, kind))
}

impl QuantizeArgs {
    /// Refuses the flags that only a folder's schemes take.
    pub(crate) fn check_for_gguf(&self) -> Result<(), Usage> {
        let flags = [
            ("--group", self.group.is_some()),
            ("--scale-rule", self.scale_rule.is_some()),
            ("--all-linear", self.all_linear),
            ("--to", self.to.is_some()),
            ("--for-server", self.for_server),
            ("--include", !self.include.is_empty()),
            ("--block", self.layout.block.is_some()),
        ];
        let given = flags.into_iter().find(|&(_, is_given)| is_given);
        given.map_or(Ok(()), |(flag, _)| {
            Err(Usage(format!("{flag} does not go with a scheme for GGUF")))
        })
    }

    /// A folder's scheme, with the group and the scale rule that the flags ask for.
    pub(crate) fn adjusted(&self, scheme: &Scheme) -> Result<Scheme, Usage> {
        let mut scheme = scheme.clone();
        Usage::refuse([
            (
                self.imatrix.is_some() || !self.tensor_type.is_empty(),
                "--imatrix and --tensor-type need a scheme for GGUF, such as q4_k_m",
            ),
            (
                self.group.is_some() && scheme.code != Code::U4x2,
                "--group needs --scheme int4: the others have fixed blocks",
            ),
            (
                self.scale_rule == Some(ScaleRule::Search) && scheme.code.values_in_a_byte() == 1,
                "--scale-rule search needs a scheme of 4 bits: int4, nvfp4 or mxfp4",
            ),
        ])?;
        scheme.block = self.group.map_or(scheme.block, |group| Block::of(1, group));
        scheme.rule = self.scale_rule.unwrap_or(scheme.rule);
        Ok(scheme)
    }
}

#[derive(Args)]
pub(crate) struct SwapArgs {
    /// What to read: a .npy file, a GGUF, raw data under any other name, or - for standard input
    #[arg(value_name = "IN")]
    path: PathBuf,
    /// Bytes in each element of raw data
    #[arg(long, value_name = "N")]
    pub(crate) width: Option<NonZeroUsize>,
    /// The format of IN, whatever its name and its first bytes suggest
    #[arg(long, value_parser = file_format())]
    format: Option<Container>,
    #[command(flatten)]
    pub(crate) output: OutputArgs,
}

impl SwapArgs {
    pub(crate) fn input(&self) -> InputArgs {
        InputArgs { path: self.path.clone(), format: self.format, ..InputArgs::default() }
    }
}

#[derive(Args)]
pub(crate) struct InspectArgs {
    /// List every tensor
    #[arg(long)]
    pub(crate) tensors: bool,
    /// Print JSON instead of text
    #[arg(long)]
    pub(crate) json: bool,
    /// Show no progress bar
    #[arg(long, short)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) input: InputArgs,
    #[command(flatten)]
    pub(crate) layout: LayoutArgs,
}

#[derive(Args)]
pub(crate) struct BenchArgs {
    /// Time the operations whose whole name matches, or '*' for all; can be repeated [default: some of each family]
    #[arg(long, value_name = "GLOB")]
    pub(crate) only: Vec<Glob>,
    /// How many values each call takes, up to 134217728 [default: 2048,16777216, and more sizes for a chart]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=1 << 27))]
    pub(crate) values: Vec<u32>,
    /// Also draw throughput against size into this SVG file
    #[arg(long, value_name = "FILE")]
    pub(crate) chart: Option<PathBuf>,
    /// Replace the chart's file if it exists
    #[arg(long, requires = "chart")]
    pub(crate) force: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct DiffArgs {
    /// The original: anything that `convert` reads
    a: PathBuf,
    /// What to compare with it
    b: PathBuf,
    /// Exit with 1 if the relative RMS error of any tensor exceeds this
    #[arg(long, value_name = "X", value_parser = tolerance)]
    pub(crate) tolerance: Option<f64>,
    /// Print JSON instead of text
    #[arg(long)]
    pub(crate) json: bool,
    /// Print only warnings and errors, and the JSON if asked for
    #[arg(long, short)]
    pub(crate) quiet: bool,
    /// The format, whatever the names suggest: one for both, or A's and B's with a comma between
    #[arg(long, value_delimiter = ',', value_parser = file_format())]
    format: Vec<Container>,
    /// The type of data that does not name its own, for both or as A's,B's
    #[arg(long, value_name = "TYPE", value_delimiter = ',', value_parser = OneOf(DTYPES))]
    from: Vec<Dtype>,
    /// The byte order of raw data, for both or as A's,B's [default: little]
    #[arg(long, value_name = "ORDER", value_delimiter = ',', value_parser = named(ENDIANS))]
    input_endian: Vec<Endian>,
    #[command(flatten)]
    part: PartArgs,
    #[command(flatten)]
    pub(crate) layout: LayoutArgs,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&limit| limit >= 0.0).ok_or("it must be a number, 0 or more")
}

impl DiffArgs {
    pub(crate) fn inputs(&self) -> Result<[InputArgs; 2], Usage> {
        fn of_each<T: Copy>(values: &[T], flag: &str) -> Result<[Option<T>; 2], Usage> {
            match values.len() {
                0..=2 => Ok([values.first().copied(), values.last().copied()]),
                _ => Err(Usage(format!("{flag} takes one value for both inputs, or one for each"))),
            }
        }
        let format = of_each(&self.format, "--format")?;
        let from = of_each(&self.from, "--from")?;
        let input_endian = of_each(&self.input_endian, "--input-endian")?;
        Ok([(0, &self.a), (1, &self.b)].map(|(side, path)| InputArgs {
            path: path.clone(),
            format: format[side],
            from: from[side],
            input_endian: input_endian[side],
            part: self.part.clone(),
            is_model: false,
        }))
    }
}

/// Arguments that do not fit each other or the format. It ends the program with status 2.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl Usage {
    /// Fails with the first message whose condition holds.
    pub(crate) fn refuse<const N: usize>(conflicts: [(bool, &str); N]) -> Result<(), Self> {
        let conflict = conflicts.into_iter().find(|&(holds, _)| holds);
        conflict.map_or(Ok(()), |(_, message)| Err(Self(message.into())))
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
