"""Which ads go on which page: relevance, eligibility, pCTR and score."""
