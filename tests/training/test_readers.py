"""Each reader, on a small synthetic dataset in its publishers' layout."""

from datetime import date

import numpy as np
import pytest
from scipy.io import savemat

from agecam import AgecamError
from training.data.prepare import exclude_listed_samples
from training.data.readers import read_dataset


def write_and_read(dataset_type, root, texts_by_name):
    for name, text in texts_by_name.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    return read_dataset(dataset_type, root)


def get_labels(samples):
    return [(sample.female, sample.age_range) for sample in samples]


def test_fairface_reads_ranges_converted_to_dates(tmp_path):
    table = (
        "file,age,gender,race\ntrain/1.jpg,03-Sep,Male,a\ntrain/2.jpg,Oct-19,Female,b\n"
        "train/3.jpg,more than 70,Male,a\ntrain/4.jpg,0-2,Male,a"
    )
    images = {f"x/train/{index}.jpg": "" for index in (1, 2, 3)}
    samples = write_and_read("fairface", tmp_path, {"fairface_label_train.csv": table} | images)
    assert get_labels(samples) == [(False, (3, 9)), (True, (10, 19)), (False, (70, 100))]


def test_utkface_gender_1_is_female(tmp_path):
    samples = write_and_read("utkface", tmp_path, {"116_1_0_2017.jpg.chip.jpg": ""})
    assert get_labels(samples) == [(True, (100, 100))]


def test_all_age_faces_gender_0_is_female(tmp_path):
    files = {
        "original images/00001A07.jpg": "",
        "image sets/train.txt": "00001A07.jpg 0\n",
        "image sets/val.txt": "",
    }
    assert get_labels(write_and_read("aaf", tmp_path, files)) == [(True, (7, 7))]


def test_appa_real_reads_apparent_ages_and_skips_test_split(tmp_path):
    files = {}
    for split, age in (("train", 20.7), ("valid", 5), ("test", 60)):
        files[f"gt_avg_{split}.csv"] = f"file_name,apparent_age_avg,real_age\n1.jpg,{age},33"
        files[f"{split}/1.jpg_face.jpg"] = ""
    samples = write_and_read("appa-real", tmp_path, files)
    assert get_labels(samples) == [(None, (21, 21)), (None, (5, 5))]


def test_imdb_wiki_keeps_single_clear_faces(tmp_path):
    names = ["01/clear.jpg", "01/unclear.jpg", "01/two.jpg", "01/placeholder.jpg"]
    table = {
        "full_path": np.array(names, object),
        "name": np.array(["A", "B", "C", "D"], object),
        "dob": [date(1980, 9, 1).toordinal() + 366] * 4,
        "photo_taken": [2010] * 4,
        "gender": [0.0] * 4,
        "face_score": [3, 0.5, 3, 3],
        "second_face_score": [np.nan, np.nan, 2, np.nan],
    }
    savemat(tmp_path / "imdb.mat", {"imdb": table})
    files = dict.fromkeys(names, "x" * 3000) | {"01/placeholder.jpg": "x"}
    assert get_labels(write_and_read("imdb", tmp_path, files)) == [(True, (29, 29))]


def test_adience_keeps_official_folds(tmp_path):
    cells = [("(25, 32)", "f"), ("35", "m"), ("None", "m"), ("(0, 2)", "u"), ("(60, 100)", "")]
    header = "user_id\toriginal_image\tface_id\tage\tgender"
    files = {}
    for fold, (age, gender) in enumerate(cells):
        files[f"fold_{fold}_data.txt"] = f"{header}\nu\t{fold}.jpg\t1\t{age}\t{gender}\n"
        files[f"aligned/u/landmark_aligned_face.1.{fold}.jpg"] = ""
    samples = write_and_read("adience", tmp_path, files)
    assert [sample.fold for sample in samples] == [0, 1, 2, 3, 4]
    assert get_labels(samples) == [
        (True, (25, 32)),
        (False, (35, 35)),
        (False, None),
        (None, (0, 2)),
        (None, (60, 100)),
    ]


def test_morph_folds_share_no_subject(tmp_path):
    names = [f"Album2/{subject:06}_{i}F{20 + i}.JPG" for subject in range(40) for i in (0, 1)]
    samples = write_and_read("morph", tmp_path, dict.fromkeys(names, ""))
    assert len({(sample.subject, sample.fold) for sample in samples}) == 40
    assert {sample.fold for sample in samples} == set(range(5))
    assert get_labels(samples)[1] == (True, (21, 21))


def test_celeba_has_gender_only(tmp_path):
    files = {
        "Anno/list_attr_celeba.txt": "1\nBald Male\n1.jpg  1 -1\n",
        "Img/img_align_celeba/1.jpg": "",
    }
    assert get_labels(write_and_read("celeba", tmp_path, files)) == [(True, None)]


@pytest.mark.parametrize(
    "table",
    [
        "file,gender,age\na.jpg,female,3-9\nb.jpg,male,41\n",
        "\ufeffMy faces;;\r\n\r\nFile;Sex;Age\r\na.jpg;F;09-Mar\r\n;;\r\nb.jpg; Male ;41,0\r\n",
        "age_max\tage_min\tgender\tsource\n9\t3\tWoman\ta.jpg\n41\t41\tm\tb.jpg",
    ],
)
def test_user_list_accepts_spreadsheet_formats(tmp_path, table):
    samples = write_and_read("own", tmp_path, {"labels.csv": table, "a.jpg": "", "b.jpg": ""})
    assert get_labels(samples) == [(True, (3, 9)), (False, (41, 41))]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.jpg,1,30", "gender .* '1'"),
        ("a.jpg,F,45902", "date"),
        ("a.jpg,F,3/9/2026", "age must be years"),
        ("z.jpg,F,30", "no image"),
        ("a.jpg,F,30,5", "4"),
    ],
)
def test_invalid_row_error_names_line_and_cause(tmp_path, row, cause):
    files = {"labels.csv": f"file,gender,age\na.jpg,M,4\n{row}\n", "a.jpg": ""}
    with pytest.raises(AgecamError, match=f"line 3: .*{cause}"):
        write_and_read("own", tmp_path, files)


def test_listed_files_are_excluded(tmp_path):
    samples = write_and_read("utkface", tmp_path, {f"{age}_0_0.jpg": "" for age in (1, 2, 3)})
    (tmp_path / "test.csv").write_text("file,age\n1_0_0.jpg,1\n")
    (tmp_path / "copies.csv").write_text("dataset,file\nutkface,2_0_0.jpg\naaf,3_0_0.jpg\n")
    remaining = exclude_listed_samples(samples, "utkface", tmp_path.glob("*.csv"))
    assert [sample.name for sample in remaining] == ["3_0_0.jpg"]
