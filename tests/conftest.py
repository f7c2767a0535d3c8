import pytest
import torch


def pytest_addoption(parser):
    parser.addoption("--require-cuda", action="store_true", help="fail where there is no GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        if item.config.getoption("--require-cuda"):
            pytest.fail("torch finds no CUDA GPU")
        pytest.skip("needs a CUDA GPU")
