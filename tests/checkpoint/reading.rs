//! The values that a `Checkpoint` gives.

use lanecast::checkpoint::{Checkpoint, ReadError, TensorView};
use lanecast::{Bf16, Dtype, Endian, F8E4M3, F16, Format};
use serde_json::{Value, json};

use crate::checkpoints::{Case, Stored, cases, folder, fp8, parse, plain};
use crate::packed::{Groups, Integers, bitsandbytes, integer_cases, renamed_cases};

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

const IEEE: lanecast::Converter =
    lanecast::Converter::new().with_overflow(lanecast::Overflow::Ieee);

fn values_as(tensor: TensorView<'_>, first: usize, count: usize, to: Format) -> Vec<u8> {
    let mut bytes = vec![0xA5; count * to.dtype().size()];
    tensor.read_values(first as u64, &mut bytes, to).unwrap();
    bytes
}

#[test]
fn every_layout_is_listed_and_read_as_the_plain_model() {
    for case in [cases(), integer_cases(), renamed_cases()].concat() {
        let scratch = folder(&case.config, &[case.tensors.clone(), plain()].concat());
        let model = Checkpoint::options().allow_overflow(true).open(scratch.path("in")).unwrap();
        let listed = Vec::from_iter(model.tensors().map(|tensor| {
            Stored::new(tensor.name(), tensor.dtype(), tensor.shape(), tensor.to_bytes().unwrap())
        }));
        assert_eq!(
            listed,
            [vec![case.result(crate::own_type(&case))], plain()].concat(),
            "{}",
            case.layout
        );

        let (singles, halves) = (case.result("F32"), case.result("F16"));
        let tensor = model.tensor(&singles.name).unwrap();
        assert_eq!(tensor.float_type(), crate::own_type(&case).parse().ok());
        assert_eq!(bits(&tensor.to_vec().unwrap()), bits(&singles.values()));
        let read = tensor.to_vec::<F16>().unwrap();
        assert_eq!(Vec::from_iter(read.iter().flat_map(|x| x.to_le_bytes())), halves.bytes);
        let doubles = singles.values().into_iter().map(f64::from);
        assert_eq!(tensor.to_vec::<f64>().unwrap(), Vec::from_iter(doubles));
        let small =
            singles.values().into_iter().map(|x| IEEE.convert_one::<f32, F8E4M3>(x).to_bits());
        assert!(tensor.to_vec::<F8E4M3>().unwrap().iter().map(|x| x.to_bits()).eq(small));
    }
}

#[test]
fn any_rows_and_any_values_are_those_of_the_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    let (gpt_oss, fp4) = (json!({"quant_method": "mxfp4"}), fp8([128, 128]));
    let large = [
        Case::new("FP8", &fp4, "m.weight:F8_E4M3:300x1000 m.weight_scale_inv:F32:3x8", [128; 2]),
        Case::new("FP4", &fp4, "m.weight:I8:90x1024 m.scale:F8_E8M0:90x64", [1, 32]),
        Case::new(
            "transposed",
            &gpt_oss,
            "m.up_blocks:U8:2x301x20x16 m.up_scales:U8:2x301x20",
            [1, 32],
        ),
        Case::new(
            "tall",
            &gpt_oss,
            "m.up_blocks:U8:1x17000x1x16 m.up_scales:U8:1x17000x1",
            [1, 32],
        ),
    ];
    let packed = vec![
        Integers::random(3, [96, 1024], 128, Groups::Shuffled).gptq("gptq"),
        Integers::random(4, [96, 1024], 128, Groups::Unstated).awq(),
        bitsandbytes("nf4", "U8", &[99, 1001], true),
    ];
    for case in [cases(), integer_cases(), renamed_cases(), large.into(), packed].concat() {
        let (scratch, expected) = (folder(&case.config, &case.tensors), case.result("F32"));
        let model = Checkpoint::open(scratch.path("in")).unwrap();
        let (tensor, values) = (model.tensor(&expected.name).unwrap(), expected.values());
        let mut range = |all: usize| {
            let start = random.usize(..=all);
            start..random.usize(start..=all)
        };
        for _ in 0..12 {
            let (rows, row) = (range(expected.shape[0]), values.len() / expected.shape[0]);
            let mut read = vec![f32::NAN; rows.len() * row];
            tensor.read_rows(rows.clone(), &mut read).unwrap();
            assert!(
                bits(&read) == bits(&values[rows.start * row..rows.end * row]),
                "{} {rows:?}",
                case.layout
            );

            let some = range(values.len());
            let read =
                values_as(tensor, some.start, some.len(), Format::new(Dtype::F32, Endian::Big));
            let wanted = values[some.clone()].iter().flat_map(|value| value.to_be_bytes());
            assert!(read.into_iter().eq(wanted), "{} {some:?}", case.layout);
        }
    }
}

#[test]
fn plain_tensors_keep_their_bytes_or_are_rounded_once() {
    // Through f32 this would be a tie, and round down.
    let above_tie = (1.0 + 2f64.powi(-8) + 2f64.powi(-40)).to_le_bytes();
    let mut tensors = parse("long:F32:70x1001 ids:U8:5 scalar:F16: empty:F32:0x4");
    tensors.push(Stored::new("double", "F64", &[1], above_tie.into()));
    tensors.push(Stored::new("signalling", "BF16", &[1], vec![0x81, 0x7F]));
    let scratch = folder(&Value::Null, &tensors);
    let model = Checkpoint::open(scratch.path("in/model.safetensors")).unwrap();
    let tensor = |name| model.tensor(name).unwrap();
    for stored in &tensors {
        assert_eq!(tensor(&stored.name).to_bytes().unwrap(), stored.bytes);
    }
    assert_eq!(tensor("double").to_vec::<Bf16>().unwrap()[0].to_bits(), 0x3F81);
    assert_eq!(tensor("signalling").to_vec::<Bf16>().unwrap()[0].to_bits(), 0x7F81);
    assert_eq!(tensor("scalar").to_vec::<f32>().unwrap(), tensors[2].values());
    tensor("empty").read_rows::<f32>(.., &mut []).unwrap();

    let rounded = Stored::floats("", "BF16", &[], &tensors[0].values()[7..70_000]);
    let to = Format::new(Dtype::Bf16, Endian::Little);
    assert!(values_as(tensor("long"), 7, 69_993, to) == rounded.bytes);
    let mut last = [0.0f32; 1001];
    tensor("long").read_rows(69..=69, &mut last).unwrap();
    assert_eq!(last, tensors[0].values()[69 * 1001..]);
    let mut ids = [0; 2];
    tensor("ids").read_bytes(3, &mut ids).unwrap();
    assert_eq!(ids, tensors[1].bytes[3..]);
}

#[test]
fn an_unknown_type_is_no_float_even_if_its_name_is_one_of_ours() {
    for name in ["f8_E4M3", "half"] {
        let scratch = folder(&Value::Null, &[Stored::new("x", name, &[2], vec![1, 2])]);
        let model = Checkpoint::open(scratch.path("in")).unwrap();
        let tensor = model.tensor("x").unwrap();
        assert_eq!((tensor.dtype(), tensor.float_type()), (name, None));
        assert_eq!(tensor.to_bytes().unwrap(), [1, 2]);
    }
}

#[test]
fn threads_share_one_checkpoint() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<Checkpoint>();
    shareable::<ReadError>();

    let case = cases().swap_remove(0);
    let (scratch, expected) = (folder(&case.config, &case.tensors), case.result("BF16"));
    let model = Checkpoint::open(scratch.path("in")).unwrap();
    let read = || model.tensor(&expected.name).unwrap().to_bytes().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..200).for_each(|_| assert_eq!(read(), expected.bytes)));
        }
    });
}
