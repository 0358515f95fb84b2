from dataclasses import replace

import numpy as np
import torch

from data.shots import segments
from data.storage import Place
from data.video import Video
from pipelines.cluster import Compute, connected
from pipelines.labelling.job import label
from pipelines.labelling.plan import Plan, network_source, units_of
from pipelines.site import Site
from teachers.labeller import NetworkLabeller, Segment
from teachers.networks import NETWORKS
from teachers.weights import Card, Teacher
from tests.dots import CPU, dot_clip

TINY = (64, 64)


class WholeClip(Segment):
    """All frames at once, with no border inside, and the backgrounds of the fixed segments."""

    def __init__(self, video):
        super().__init__(video, range(len(video)))
        self.parts = [Segment(video, part) for part in segments(len(video))]

    def locate(self, size, colour, rows):
        (whole,) = self.shots(size, colour)
        for part in self.parts:
            shot = replace(whole, owned=part.frames)
            shot.median = part.shots(size, colour)[0].median
            yield shot, np.array(part.frames), np.array(part.frames)


def test_chunks_on_any_number_of_workers_equal_the_whole_clip_for_every_teacher(tmp_path):
    clip, _ = dot_clip(tmp_path / "m/long.mp4", TINY, 258)
    teachers, units = {}, units_of([clip])
    for arch, entry in NETWORKS.items():
        torch.manual_seed(0)
        options = {"width": 4, "stem_stride": 4} | ({"view": (32, 32)} if arch == "ttnet" else {})
        Teacher.untrained(Card(arch, arch, options, TINY, replace(entry.recipe, decoder="peak"))).save(
            tmp_path / arch
        )
        teachers[arch] = Teacher.load(tmp_path / arch)
    sites = [Site(Place.of(tmp_path), tmp_path / name) for name in ("one", "two")]
    one, two = (
        Plan(site, [network_source(arch, tmp_path / arch, site) for arch in teachers], exact=True)
        for site in sites
    )
    assert len(units) == 2
    with connected(Compute()):
        for unit in reversed(units):
            label(one, [unit])
        label(two, units)
    whole = WholeClip(Video(clip.video))
    for source in one.sources:
        expected = NetworkLabeller(teachers[source.name], CPU, exact=True).whole(whole)
        assert np.ptp(expected.score[:, 0]) > 0
        for plan in (one, two):
            found = plan.candidates(source, clip)
            np.testing.assert_allclose(found.score, expected.score, rtol=1e-4, err_msg=source.name)
            assert (np.abs(found.xy - expected.xy)[:, 0].max(1) < 0.01).mean() > 0.99, source.name
