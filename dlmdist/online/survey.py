"""The pass before learning, which finds the groups of rows and sketches the rows."""

from collections.abc import Iterator, Sequence

import msgspec

from dlmdist.certificate.groups import BlockSurvey, Groups, find_groups, survey_block
from dlmdist.certificate.overlap import RowSketch, combine, sketch_block
from dlmdist.certificate.row_hashes import hash_rows
from dlmdist.data.blocks import Block
from dlmdist.engine.dataset import Dataset


def survey_rows(dataset: Dataset) -> tuple[Groups | None, RowSketch]:
    """The table's groups, if it has any, and the sketch of its whole rows."""
    sketches: list[RowSketch] = []

    def surveys() -> Iterator[BlockSurvey]:
        for survey, sketch in dataset.stream(_survey_and_sketch, dataset.rows):
            sketches[:] = [combine([*sketches, sketch])]
            yield survey

    if dataset.table.has_groups:
        return find_groups(dataset), sketch_rows(dataset)
    groups = find_groups(dataset, surveys())
    share_ids = groups is not None and groups.source == "id"
    return groups, sketches[0] if share_ids else msgspec.structs.replace(sketches[0], groups=None)


def sketch_rows(dataset: Dataset, used_columns: Sequence[int] | None = None) -> RowSketch:
    return combine(dataset.stream(sketch_block, used_columns, dataset.table.has_groups))


def _survey_and_sketch(block: Block, rows: int) -> tuple[BlockSurvey, RowSketch]:
    hashes = hash_rows(block)
    return survey_block(block, rows, hashes), sketch_block(block, grouped=True, hashes=hashes)
