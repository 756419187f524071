"""What Huawei's Ascend asks of Triton kernels, and its compiler."""
