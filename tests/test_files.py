"""Arrays as people really save them."""

import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from make_models import ODD_NAMES
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) + 0.5


def write_versioned(file, array, version):
    with Path(file).open("wb") as stream:
        np.lib.format.write_array(stream, array, version=(version, 0))


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(X),
        X.astype(">f4"),
        np.asfortranarray(X.astype(">f8")),
        X.astype(np.float16),
        X[::-1, :, ::2],
        X[:, :0],
        X[0, 0, 0],
    ],
    ids=["fortran", "big-endian", "all-three", "half", "strided", "empty", "scalar"],
)
def test_any_layout_gives_the_same_answer(shapelane, array):
    np.save("x.npy", array)
    np.savez_compressed("x.npz", x=array)
    for word in ["x.npy", "x=x.npy", "x.npz", "x=x.npz"]:
        outputs, _ = shapelane.run("any_rank", word)
        assert_array_equal(outputs["y"], -array.astype(np.float32), strict=True)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_npy_version_is_read(shapelane, version):
    write_versioned("x.npy", X, version)
    assert_array_equal(shapelane.run("any_rank", "x.npy")[0]["y"], -X)


def test_a_header_from_python_2_is_read(shapelane):
    np.save("x.npy", X)
    file = Path("x.npy")
    file.write_bytes(file.read_bytes().replace(b"(2, 3, 4), }   ", b"(2L, 3L, 4L), }"))
    assert_array_equal(shapelane.run("any_rank", "x.npy")[0]["y"], -X)


def test_an_unnamed_array_serves_only_a_one_input_model(shapelane):
    np.savez("x.npz", X)
    outputs, messages = shapelane.run("any_rank", "x.npz")
    assert_array_equal(outputs["y"], -X)
    assert "unnamed array as input 'x'" in messages
    assert "which of the 2 inputs" in shapelane.refuses("scalars", "x.npz")


def test_names_and_paths_may_hold_any_characters(shapelane):
    folder = Path("é 日本=1")
    folder.mkdir()
    words = []
    with zipfile.ZipFile(folder / "all.NPZ", "w") as archive:
        for number, name in enumerate(ODD_NAMES, start=1):
            file = folder / f"{number}.npy"
            np.save(file, np.full((1, 3), number, np.float32))
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), file.read_bytes())
            words.append(f"{name}={file}")
    for inputs in [words, [folder / "all.NPZ"]]:
        outputs, _ = shapelane.run("odd_names", *inputs)
        assert_array_equal(outputs["/head/out:0"], np.full((1, 3), 285))


@pytest.mark.parametrize("dtype", ["U", ">U8", "S"])
def test_text_goes_in_and_comes_out(shapelane, dtype):
    words = ["one", "", "three"] if dtype == "S" else ["größe", "", "日本 🙂"]
    np.save("x.npy", np.array(words, dtype))
    assert shapelane.run("strings", "x.npy")[0]["y"].tolist() == words * 2


def test_default_types_are_converted_with_a_note(shapelane):
    np.savez("in.npz", a=np.int32([-(2**31), 1]), b=np.float64([2**53, -2]))
    outputs, messages = shapelane.run("add_int64", "in.npz")
    assert_array_equal(outputs["y"], np.int64([2**53 - 2**31, -1]), strict=True)
    assert "note: converted input 'a' from int32 to int64" in messages
    assert "note: converted input 'b' from float64 to int64" in messages


@pytest.mark.parametrize(
    ("model", "name", "array", "cause"),
    [
        (
            "any_rank",
            "x",
            np.float64([1, 1e300]),
            "element 1 is 1e+300, which does not fit float32",
        ),
        ("any_rank", "x", np.int32([2**24 + 1]), "16777217"),
        ("any_rank", "x", np.uint8([1]), "is uint8, but the model's is float32"),
        ("any_rank", "x", np.array(["1"]), "is string"),
        ("lookup", "ids", np.float64([0.5]), "0.5"),
        ("lookup", "ids", np.uint64([2**63]), "9223372036854775808"),
        ("lookup", "ids", np.float32([1]), "is float32, but the model's is int64"),
    ],
)
def test_what_does_not_fit_is_refused(shapelane, model, name, array, cause):
    np.save("in.npy", array)
    message = shapelane.refuses(model, "in.npy")
    assert f"input '{name}'" in message
    assert cause in message


@pytest.mark.parametrize(
    ("number", "dtype"),
    [
        (TensorProto.BFLOAT16, ml_dtypes.bfloat16),
        (TensorProto.FLOAT8E4M3FN, ml_dtypes.float8_e4m3fn),
        (TensorProto.FLOAT8E4M3FNUZ, ml_dtypes.float8_e4m3fnuz),
        (TensorProto.FLOAT8E5M2, ml_dtypes.float8_e5m2),
        (TensorProto.FLOAT8E5M2FNUZ, ml_dtypes.float8_e5m2fnuz),
    ],
)
def test_types_that_numpy_lacks_travel_as_float32(shapelane, number, dtype):
    values = np.random.default_rng(0).normal(0, 20, 500).astype(np.float32)
    rounded = values.astype(dtype).astype(np.float32)
    np.savez("in.npz", x=values, real=rounded)
    outputs, messages = shapelane.run(f"cast_{number}", "in.npz")
    assert_array_equal(outputs["as_real"], rounded)
    assert_array_equal(outputs["y"], rounded, strict=True)
    assert "saved as float32" in messages


def test_onnx_test_data_goes_by_name_or_by_number(shapelane):
    folder = Path("test_data_set_0")
    folder.mkdir()
    gain = helper.make_tensor("gain", TensorProto.FLOAT, [], [3.0])
    onnx.save_tensor(gain, folder / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(np.float32([1, 2]), "x"), folder / "input_1.pb")
    assert shapelane.run("scalars", folder)[0]["total"] == 9
    gain.name = ""
    onnx.save_tensor(numpy_helper.from_array(np.float32([1, 3])), folder / "input_0.pb")
    onnx.save_tensor(gain, folder / "input_1.pb")
    assert shapelane.run("scalars", folder)[0]["total"] == 12


def test_a_bad_file_is_named_with_its_fault(shapelane):
    np.save("good.npy", X)
    np.savez("good.npz", x=X)
    npy, npz = Path("good.npy").read_bytes(), Path("good.npz").read_bytes()
    np.save("pickled.npy", {"x": X})
    np.save("records.npy", np.zeros(2, "f4,i4"))
    np.save("dates.npy", np.zeros(2, "datetime64[s]"))
    contents = {
        "cut.npy": npy[:-5],
        "two.npy": npy * 2,
        "raw.npy": X.tobytes(),
        "empty.npy": b"",
        "archive.npy": npz,
        "cut.npz": npz[:-30],
        "array.npz": npy,
        "flipped.npz": npz[:250] + bytes([npz[250] ^ 1]) + npz[251:],
        "cut.pb": numpy_helper.from_array(X).SerializeToString()[:-3],
    }
    for name, data in contents.items():
        Path(name).write_bytes(data)
    causes = {
        "absent.npy": "No such file",
        "pickled.npy": "pickled",
        "records.npy": "records",
        "dates.npy": "not supported",
        "cut.npy": "truncated",
        "two.npy": "more data follows",
        "raw.npy": "not an npy file",
        "empty.npy": "empty",
        "archive.npy": "ending .npz",
        "cut.npz": "truncated",
        "array.npz": "ending .npy",
        "flipped.npz": "damaged",
        "cut.pb": "truncated",
    }
    for name, cause in causes.items():
        message = shapelane.refuses("any_rank", name)
        assert f"'{name}'" in message
        assert cause in message
