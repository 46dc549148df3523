"""Read files into tables and data sets, and write tables and files safely."""
