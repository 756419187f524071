"""The stand-in toolkit for SYCL."""
