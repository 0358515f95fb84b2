"""Causal linking: a few rival tracks, each with a small learned memory, share out one ball's probability.

In each frame a track either takes a sighting or coasts on unseen, and the likeliest few go on. The network
only corrects a plain model of motion, so it links sensibly before it has learnt anything.
Positions are in a picture 512 pixels long. Shapes: B clips, K sightings, M tracks.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TRACKS, _WIDTH = 3, 24
_PARTS = (2, 2, 2, 1, _WIDTH)
"""Position, velocity, acceleration, probability, and the learned memory."""
_SAME_BALL = 2.5
_SUREST, _IMPOSSIBLE = 8.0, -100.0
_FASTEST = 60.0
_GAINS = (
    (0.5, 1.5, 0.0),  # of a surprise, for the position
    (0.0, 1.4, 0.0),  # for the velocity
    (0.0, 0.5, -1.0),  # for the acceleration
    (0.0, 1.0, 0.5),  # what lasts of the acceleration
    (0.8, 1.2, 0.0),  # and of the velocity
)
"""The least, the most, and half the log-odds between them before learning."""


class Rivals(NamedTuple):
    """The tracks after a frame, the likeliest first."""

    xy_BM2: Tensor
    confidence_BM1: Tensor
    """The probability that the track is the ball's, and that a label would put it at `xy`."""
    sighting_BM1: Tensor
    """The sighting that it took; K or more if it coasts."""
    memory_BMC: Tensor

    def best(self) -> Tensor:
        """x, y, confidence and sighting of the answer, (B, 4). Tracks at one place count together."""
        together = _coincide(self.xy_BM2).float() @ self.confidence_BM1
        index = (together + 0.01 * self.confidence_BM1).argmax(1, keepdim=True)
        return _pick(torch.cat([self.xy_BM2, together, self.sighting_BM1.float()], 2), index)[:, 0]


def fresh_memory(clips: int) -> Tensor:
    return torch.zeros(clips, TRACKS, sum(_PARTS))


def motion(memory_BMC: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each track's position, velocity and probability."""
    position, velocity, _, share, _ = memory_BMC.split(_PARTS, 2)
    return position, velocity, share[..., 0]


def place_to_watch(memory_BMC: Tensor) -> Tensor:
    """Midway to where the likeliest track points, so that a crop there also holds a ball hit back."""
    position, velocity, *_ = memory_BMC.split(_PARTS, 2)
    return (position + velocity * 0.5)[:, 0]


def _length(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)


def _coincide(xy_BN2: Tensor) -> Tensor:
    return torch.linalg.vector_norm(xy_BN2[:, :, None] - xy_BN2[:, None], dim=3) < _SAME_BALL


def _pick(rows_BNC: Tensor, index_BM1: Tensor) -> Tensor:
    return rows_BNC.gather(1, index_BM1.expand(-1, -1, rows_BNC.shape[2]))


def _evidence(xy_BK2: Tensor, logit_BK: Tensor) -> Tensor:
    """(B, K, 1). Overlapping crops see one ball twice, and only the surer sighting counts."""
    ranked = logit_BK[..., None] + 1e-3 * torch.arange(logit_BK.shape[1], device=logit_BK.device)[:, None]
    outdone = torch.where(_coincide(xy_BK2), ranked.mT, _IMPOSSIBLE).amax(2, keepdim=True) > ranked
    return torch.where(outdone, _IMPOSSIBLE, ranked.clamp(_IMPOSSIBLE, _SUREST))


def _from_top(xy: Tensor) -> Tensor:
    """Balls leave a picture, and come back, mostly by its top."""
    return (xy[..., 1:] / 20).clamp(-2, 1) - 1


def _constant(inputs: int, *outputs: float) -> nn.Linear:
    """A layer that gives `outputs` until it has learnt better."""
    layer = nn.Linear(inputs, len(outputs))
    nn.init.zeros_(layer.weight)
    layer.bias = nn.Parameter(torch.tensor(outputs))
    return layer


class Follower(nn.Module):
    """In ONNX Runtime its cost is the number of its operations, not their size, so they are kept few."""

    least_gain: Tensor
    gain_span: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.pair, self.recall = nn.Linear(8, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.link, self.birth, self.fate = (
            _constant(_WIDTH, 0.0),
            _constant(1, -1.0),
            _constant(_WIDTH, -1.0, -0.5),
        )
        self.trust = nn.Parameter(torch.tensor([1.0, -1.0]))
        self.digest, self.remember = nn.Linear(_WIDTH + 6, _WIDTH), nn.GRUCell(_WIDTH, _WIDTH)
        least, most, first = zip(*_GAINS, strict=True)
        self.gains, self.labelled = _constant(_WIDTH, *first), _constant(_WIDTH, -0.7)
        self.register_buffer("least_gain", torch.tensor(least), persistent=False)
        self.register_buffer("gain_span", torch.tensor(most) - self.least_gain, persistent=False)

    def forward(self, xy_BK2: Tensor, logit_BK: Tensor, memory_BMC: Tensor) -> Rivals:
        position, velocity, _, share, mind = memory_BMC.split(_PARTS, 2)
        sightings, evidence = logit_BK.shape[1], _evidence(xy_BK2, logit_BK)
        sureness = evidence.clamp(min=-_SUREST) / 4
        pairs_BKMC, link_BKM = self._pairs(xy_BK2, sureness, position.detach(), velocity.detach(), mind)

        # Odds, each in proportion to the probability of one way to go on.
        no_track = (1 - share.sum(1, keepdim=True)).clamp(min=1e-6)
        origins = torch.cat([share.mT * link_BKM, no_track * (3 * self.birth(_from_top(xy_BK2))).exp()], 2)
        taken = origins.sum(2, keepdim=True) * (self.trust[0] * evidence + self.trust[1]).exp()
        ends, unseen = (2 * self.fate(mind)).split(1, 2)
        ended = share * ends.sigmoid()
        kept, choice = torch.cat([taken, (share - ended) * unseen.exp()], 1).topk(TRACKS, 1)
        share = kept / (torch.cat([kept, ended, no_track], 1).sum(1, keepdim=True))

        # A coasting track gets a row of zeros for its sighting, and a new one for its past.
        own = torch.arange(TRACKS, device=choice.device)[:, None].expand_as(choice)
        parent = torch.cat([origins.argmax(2, keepdim=True), own], 1).gather(1, choice)
        past = _pick(F.pad(memory_BMC, (0, 0, 0, 1)), parent)
        sighting = _pick(F.pad(torch.cat([xy_BK2, sureness], 2), (0, 0, 0, TRACKS)), choice)
        pair = _pick(F.pad(pairs_BKMC, (0, 0, 0, 1, 0, TRACKS)).flatten(1, 2), choice * (TRACKS + 1) + parent)
        seen, new = (choice < sightings).float(), (parent == TRACKS).float()
        xy, labelled, memory = self._advance(past, sighting, pair, seen, new, share)
        return Rivals(xy, share * labelled, choice, memory)

    def _pairs(
        self, xy_BK2: Tensor, sureness_BK1: Tensor, position: Tensor, velocity: Tensor, mind: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What it would mean for each track to take each sighting, and the odds of that."""
        moved, velocity = xy_BK2[:, :, None] - position[:, None], velocity[:, None]
        swerve = moved - velocity
        lengths2 = torch.cat(
            [_length(moved), _length(swerve), _length(velocity.expand_as(moved))], 3
        ).square()
        distance2, swerve2, speed2 = lengths2.split(1, 3)
        # The ball flies on, or rests (as in a repeated frame), or is hit to somewhere within reach.
        resting, flying = (1 + distance2 / 1.5).reciprocal(), (1 + swerve2 / (6 + 0.2 * speed2)).reciprocal()
        plain = 7.4 * torch.maximum(resting, flying) ** 1.5 + 0.37 * (1 + distance2 / 225) ** -2
        along = (swerve * velocity).sum(3, keepdim=True) / (speed2 + 1)
        leaning = torch.cat([along, swerve[..., 1:] / 5], 3).tanh()
        sureness = sureness_BK1[:, :, None].expand_as(speed2)
        features = torch.cat([(lengths2 + 0.25).log() / 4, resting, flying, leaning, sureness], 3)
        pairs = (self.pair(features) + self.recall(mind)[:, None]).relu()
        return pairs, (plain * (3 * self.link(pairs)).clamp(max=20).exp())[..., 0]

    def _advance(
        self, past: Tensor, sighting: Tensor, pair: Tensor, seen: Tensor, new: Tensor, share: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A Kalman filter's update, with gains that the memory chooses."""
        position, velocity, pull, _, mind = past.split(_PARTS, 2)
        xy, sureness = sighting.split([2, 1], 2)
        expected = position + velocity + xy * new
        surprise = (xy - expected) * seen
        state = torch.cat([(velocity[..., 1:] / 5).tanh(), _from_top(expected), share], 2).detach()
        news = self.digest(torch.cat([pair, seen, new, sureness, state], 2)).relu()
        mind = self.remember(news.flatten(0, 1), mind.flatten(0, 1)).reshape(mind.shape)
        gains = self.least_gain + self.gain_span * (2 * self.gains(mind)).sigmoid()
        place, speed, bend, lasting, drag = gains.split(1, 2)
        position, pull = expected + surprise * place, pull * lasting + surprise * bend
        velocity = ((velocity + surprise * speed) * drag + pull).clamp(-_FASTEST, _FASTEST)
        memory = torch.cat([position, velocity, pull, share, mind], 2)
        return position, (3 * self.labelled(mind) + 5 * seen).sigmoid(), memory
