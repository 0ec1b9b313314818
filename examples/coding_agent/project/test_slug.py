import unittest

from slug import slug


class SlugTest(unittest.TestCase):
    def test_words_are_joined(self) -> None:
        self.assertEqual(slug("Top 10 tips"), "top-10-tips")

    def test_punctuation_is_dropped(self) -> None:
        self.assertEqual(slug("Hello,  world!"), "hello-world")
