import numpy as np

from data.drawn_balls import draw_flight

MIDDLE = np.array([60.0, 60.0])


def drawn(level, seed, zoom=1.0):
    frames = np.full((4, 120, 120, 1), level, np.uint8)
    xy = draw_flight(frames, 2, MIDDLE, zoom, np.random.default_rng(seed))
    return xy, frames[..., 0].astype(int) - level


def test_the_label_is_the_centre_of_the_streak():
    shown = [(xy[2], light[2]) for xy, light in (drawn(20, seed) for seed in range(40)) if light.any()]
    assert len(shown) > 30
    for xy, light in shown:
        centre = [(light * axis).sum() / light.sum() for axis in np.indices(light.shape)[::-1]]
        np.testing.assert_allclose([xy, centre], [MIDDLE, MIDDLE], atol=0.5)


def test_a_ball_that_would_not_show_is_neither_drawn_nor_labelled():
    for seed in range(20):
        xy, light = drawn(240, seed)
        assert np.isnan(xy).all() and not light.any()


def test_a_larger_picture_gets_a_faster_ball():
    plain, zoomed = (drawn(0, 0, zoom)[0] - MIDDLE for zoom in (1, 1.5))
    np.testing.assert_allclose(zoomed, 1.5 * plain, equal_nan=False)
