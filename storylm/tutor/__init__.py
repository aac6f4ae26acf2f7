"""The course around the code: lessons, exercises, quizzes and progress."""
