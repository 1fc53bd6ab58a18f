"""A class's competition: its submissions, its marks and each student's feedback."""
